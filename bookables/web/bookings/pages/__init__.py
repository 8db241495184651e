"""The pages for bookings."""
