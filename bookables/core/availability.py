"""How many seats are free over time."""

from collections import defaultdict

from bookables.core.ledger import Ledger
from bookables.core.placement import Demand
from bookables.core.spans import Load, Span, levels


def free_seats(ledger: Ledger, demand: Demand, window: Span) -> list[Load]:
    """Steps that cover the window. A node short of memory for the demand offers nothing."""
    by_node: dict[int, list[Load]] = defaultdict(list)
    for card in ledger.cards:
        if card.id in demand.card_ids and (seats := card.seats.get(demand.profile)):
            taken = levels(ledger.taken(card, demand.profile), window)
            by_node[card.node_id] += [(span, seats - used) for span, used in taken if used < seats]
    offered: list[Load] = []
    for node_id, loads in by_node.items():
        everything = sum(seats for _, seats in loads)
        short = ledger.short_of_memory(node_id, demand.memory_mib, window)
        steps = levels([*loads, *((span, -everything) for span in short)], window)
        offered += [(span, free) for span, free in steps if free >= demand.seats]
    steps = levels(offered, window)
    if (cap := ledger.caps.get(demand.profile)) is None:
        return list(steps)
    in_use = ledger.in_use(demand.profile)
    capped = [
        (part, max(0, min(free, cap - used)))
        for span, free in steps
        for part, used in levels(in_use, span)
    ]
    return list(levels(capped, window))
