"""Book GPU virtual desktops in a browser."""
