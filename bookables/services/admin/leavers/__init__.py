"""Exports what the site holds about a person, and erases it."""
