"""Pages and API routes for pinned plans and maintenance."""
