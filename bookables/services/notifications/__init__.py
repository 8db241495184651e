"""Sending mail and webhook calls."""
