"""The API routes for desktops."""
