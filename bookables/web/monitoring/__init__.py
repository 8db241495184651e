"""Pages and API routes for measured use, reports and the site's health."""
