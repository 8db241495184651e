"""The API routes for storage pools and templates."""
