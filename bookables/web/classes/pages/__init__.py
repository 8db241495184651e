"""The pages for classes."""
