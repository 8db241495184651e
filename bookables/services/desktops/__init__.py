"""Creating, powering, resetting and connecting to desktops."""
