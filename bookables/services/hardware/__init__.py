"""Reading nodes, cards and profiles. Nothing here changes a booking."""
