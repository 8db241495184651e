"""Measurements against the speed and quality targets. See docs/benchmarks.md."""
