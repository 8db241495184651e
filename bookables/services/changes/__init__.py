"""The one path for admins' changes to the site, which works out what they do to bookings."""
