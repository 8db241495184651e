"""The host helper: what libvirt cannot do, behind a fixed set of verbs. It runs as root.

It is copied to hosts as one file, so it imports only the standard library and `pynvml`, and runs
on Python 3.9.
"""
