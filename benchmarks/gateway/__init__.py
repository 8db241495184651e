"""Measures the gateway beside direct connections to the same guests."""
