"""Storage pools, templates and their disk images."""
