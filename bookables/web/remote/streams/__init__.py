"""The routes that run on the event loop, since they stay connected to a guest."""
