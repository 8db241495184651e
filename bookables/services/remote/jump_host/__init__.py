"""The SSH jump host, through which people reach their own desktops with their own SSH clients."""
