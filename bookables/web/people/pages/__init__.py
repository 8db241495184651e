"""The pages for users, accounts and sign-in."""
