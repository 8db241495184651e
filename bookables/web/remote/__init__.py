"""The pages and streams through which people work in their desktops."""
