"""Pages and API routes for desktops, and the WebSocket behind their consoles."""
