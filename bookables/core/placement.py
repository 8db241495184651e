"""Finds seats for a request."""

from collections import defaultdict
from dataclasses import dataclass

from bookables.core.ledger import CardOffer, Ledger
from bookables.core.spans import Span


@dataclass(frozen=True, slots=True)
class Demand:
    profile: str
    # The cards that the desktop can use.
    card_ids: frozenset[int]
    seats: int = 1
    memory_mib: int = 0
    # Tried first: the cards that the booking, or the one just before it, already has.
    preferred: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Placement:
    node_id: int
    card_ids: tuple[int, ...]


def first_fit(ledger: Ledger, demand: Demand, span: Span) -> Placement | None:
    """All the seats on one node, or none. Cards that already carry the profile fill up first."""
    if not ledger.within_cap(demand.profile, demand.seats, span):
        return None
    room: dict[int, list[CardOffer]] = defaultdict(list)
    free = {
        card.id: ledger.free_seats(card, demand.profile, span)
        for card in ledger.cards
        if card.id in demand.card_ids
    }

    def rank(card: CardOffer) -> tuple[bool, bool, int]:
        untouched = free[card.id] == card.seats[demand.profile]
        return card.id not in demand.preferred, untouched, card.id

    for card in sorted((card for card in ledger.cards if free.get(card.id)), key=rank):
        room[card.node_id] += [card] * min(free[card.id], demand.seats)
    for node_id, seats in room.items():
        if len(seats) >= demand.seats and ledger.has_memory(node_id, demand.memory_mib, span):
            return Placement(node_id, tuple(sorted(card.id for card in seats[: demand.seats])))
    return None
