"""Handing out due tasks, and the steps that workers run for them."""
