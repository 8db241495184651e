"""Pages and API routes for the command that a booking runs unattended."""
