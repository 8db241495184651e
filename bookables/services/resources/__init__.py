"""Changes to nodes, cards and fleets, with their effect on bookings."""
