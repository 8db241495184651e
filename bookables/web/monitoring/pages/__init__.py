"""The pages for measured use and the site's health."""
