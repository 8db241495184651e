"""The pages for series, closed days and feeds."""
