"""Domains and GPUs on one host. Knows nothing of the site, its database or bookings."""
