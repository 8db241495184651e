"""The routes for desktops that are served on the event loop."""
