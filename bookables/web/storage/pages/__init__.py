"""The pages for storage pools and templates."""
