"""The API routes for users, accounts and sign-in."""
