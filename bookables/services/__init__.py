"""Use cases. Each checks its actor's permission and owns its transaction."""
