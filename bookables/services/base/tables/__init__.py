"""Reads tables from CSV files, with any common separator, and from xlsx workbooks."""
