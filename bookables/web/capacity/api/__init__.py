"""The API routes for free capacity."""
