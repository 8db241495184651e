"""The parts behind `core.placement`. docs/planner.md describes how they work together."""
