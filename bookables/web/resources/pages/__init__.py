"""The pages for resources, nodes, cards and fleets."""
