"""Pages and API routes for resources, nodes, cards, card pools and fleets."""
