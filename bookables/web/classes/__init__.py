"""Pages and API routes for classes."""
