"""Reads the site file, and changes the site to match it."""
