"""Sets a computer up for `bookables install`.

`changes` and `node` also run on nodes that have only Python 3.9, so of this project they import
only the host helper.
"""
