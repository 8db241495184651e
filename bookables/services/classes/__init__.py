"""A class's members, desktops and dates."""
