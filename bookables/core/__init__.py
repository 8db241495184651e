"""The site's rules as pure functions and values. Nothing here uses Flask, a database or a clock.

A request to book is decided in three parts: `admission` checks the limits, `placement` finds seats
with the help of `planner`, and both work on the snapshot that `ledger` defines.
"""
