"""The API routes for classes."""
