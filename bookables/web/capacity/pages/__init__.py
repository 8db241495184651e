"""The pages for free capacity."""
