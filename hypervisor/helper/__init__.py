"""The host helper, a program that runs as root on a host and does what libvirt cannot.

It has a fixed set of verbs, which `verbs.py` lists. It is copied to hosts as one file, so it
imports only the standard library and `pynvml`, and must run on Python 3.9.
"""
