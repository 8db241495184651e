"""Classes: their people, their desktops, and the day itself."""
