"""Pages and API routes for users, their accounts, sign-in, rosters and share lists."""
