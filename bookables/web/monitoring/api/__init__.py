"""The API routes for measured use and the site's health."""
