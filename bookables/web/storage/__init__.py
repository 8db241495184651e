"""Pages and API routes for storage pools, templates and their images."""
