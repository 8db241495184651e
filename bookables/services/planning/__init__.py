"""Pinned plans, maintenance and the timeline."""
