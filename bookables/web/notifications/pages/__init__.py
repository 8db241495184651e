"""The pages for the inbox, mail and webhooks."""
