"""Measured use, reports and the site's health."""
