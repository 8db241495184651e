"""Simulated hosts, which need no libvirt, and the faults that tests can inject into them."""
