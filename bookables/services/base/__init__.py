"""What every use case needs: permissions, site settings, the event log, task rows and uploads."""
