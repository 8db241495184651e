"""The API routes for the inbox, mail and webhooks."""
