"""Working in a desktop from elsewhere: the gateway to its guest, and all that goes through it."""
