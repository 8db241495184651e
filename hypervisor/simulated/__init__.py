"""Hosts with no libvirt behind them, and the faults that tests can give them."""
