"""Pages and API routes that show what is free."""
