"""Measures how the cards are used, reports on that use, and checks the site's health."""
