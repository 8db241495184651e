"""Taking, changing and giving up seats."""
