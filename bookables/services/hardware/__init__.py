"""Reads nodes, cards and profiles from the database. Nothing here changes a booking."""
