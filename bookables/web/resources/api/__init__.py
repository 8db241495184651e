"""The API routes for resources, nodes, cards and fleets."""
