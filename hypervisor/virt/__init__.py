"""Implements `Host` for real hosts, through libvirt."""
