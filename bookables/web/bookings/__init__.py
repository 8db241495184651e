"""Pages and API routes for bookings, and the booking calendar."""
