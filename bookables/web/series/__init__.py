"""Pages and API routes for weekly series, closed days and calendar feeds."""
