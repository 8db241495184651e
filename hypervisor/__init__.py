"""Drives the domains, disks and GPUs of one libvirt host, real or simulated.

This package knows nothing of the site, its database or bookings. `interface.Host` lists what a host
can do, and `connect.open_host` opens one.
"""
