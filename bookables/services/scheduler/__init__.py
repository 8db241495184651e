"""Hands due tasks to jobs, and holds the steps that workers run for them."""
