"""The site file: reading it, and making the site match it."""
