"""The pages for the site's settings and the event log."""
