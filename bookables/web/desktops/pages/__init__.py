"""The pages for desktops."""
