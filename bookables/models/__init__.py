"""Tables and constraints. Importing this registers them all."""

from bookables.models import bookings, desktops, hardware, people, records, rules, site, tasks

__all__ = ["bookings", "desktops", "hardware", "people", "records", "rules", "site", "tasks"]
