"""Measures how much one person, row or node can delay everyone else."""
