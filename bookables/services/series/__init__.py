"""Weekly series of bookings, for a class or for one desktop."""
