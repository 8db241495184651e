"""Weekly series of bookings, closed days and calendar feeds."""
