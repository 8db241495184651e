"""The API routes for series, closed days and feeds."""
