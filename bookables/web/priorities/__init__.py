"""Pages and API routes for priority rules."""
