"""The pages in which people work in their desktops."""
