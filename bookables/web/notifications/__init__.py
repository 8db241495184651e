"""Pages and API routes for the inbox, mail and webhooks."""
