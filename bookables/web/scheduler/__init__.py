"""Pages and API routes for the scheduler's tasks."""
