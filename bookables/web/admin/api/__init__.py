"""The API routes for the site's settings and the event log."""
