"""A snapshot of the cards, and of the seats held on them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from bookables.core.spans import Load, Span, levels, peak
from bookables.core.wallclock import EARLIEST, LATEST

USABLE_MEMORY_SHARE = 0.9


def guest_memory_budget(total_mib: int, host_reserve_mib: int, largest_vram_mib: int) -> int:
    """Guest memory is pinned, so a node can promise only this much of it."""
    return max(0, int(total_mib * USABLE_MEMORY_SHARE) - host_reserve_mib - largest_vram_mib)


@dataclass(frozen=True, slots=True)
class Pin:
    span: Span
    # None blocks the card.
    profile: str | None


@dataclass(frozen=True, slots=True)
class CardOffer:
    id: int
    node_id: int
    # Seats by enabled profile.
    seats: Mapping[str, int]
    pins: tuple[Pin, ...] = ()
    # Bookable only inside its pins.
    planned_only: bool = False


@dataclass(frozen=True, slots=True)
class Hold:
    """One booking's seats. `card_ids` has an entry a seat, all on one node."""

    booking_id: int
    profile: str
    span: Span
    node_id: int
    card_ids: tuple[int, ...]
    memory_mib: int = 0


class Ledger:
    def __init__(
        self,
        cards: Iterable[CardOffer],
        holds: Iterable[Hold],
        memory: Mapping[int, int],
        caps: Mapping[str, int] | None = None,
    ) -> None:
        """`memory` is each node's budget for guests, and `caps` the most seats of each profile
        in use at once. What they omit has no limit. `holds` must be the whole site's.
        """
        self.caps = caps or {}
        self.cards = list(cards)
        self.holds = list(holds)
        self.memory = memory
        self._on_card: dict[int, list[Hold]] = defaultdict(list)
        self._on_node: dict[int, list[Load]] = defaultdict(list)
        for hold in self.holds:
            self._on_node[hold.node_id].append((hold.span, hold.memory_mib))
            for card_id in hold.card_ids:
                self._on_card[card_id].append(hold)

    def taken(self, card: CardOffer, profile: str) -> list[Load]:
        """A card carries one profile at a time, so another profile takes all of its seats."""
        seats = card.seats.get(profile, 0)
        loads = [(h.span, 1 if h.profile == profile else seats) for h in self._on_card[card.id]]
        if card.planned_only:
            opened = [(pin.span, -seats) for pin in card.pins if pin.profile == profile]
            return [*loads, (Span(EARLIEST, LATEST), seats), *opened]
        return loads + [(pin.span, seats) for pin in card.pins if pin.profile != profile]

    def in_use(self, profile: str) -> list[Load]:
        return [(h.span, len(h.card_ids)) for h in self.holds if h.profile == profile]

    def within_cap(self, profile: str, seats: int, span: Span) -> bool:
        cap = self.caps.get(profile)
        return cap is None or peak(self.in_use(profile), span) + seats <= cap

    def free_seats(self, card: CardOffer, profile: str, span: Span) -> int:
        return max(0, card.seats.get(profile, 0) - peak(self.taken(card, profile), span))

    def has_memory(self, node_id: int, memory_mib: int, span: Span) -> bool:
        budget = self.memory.get(node_id)
        return budget is None or peak(self._on_node[node_id], span) + memory_mib <= budget

    def short_of_memory(self, node_id: int, memory_mib: int, window: Span) -> list[Span]:
        budget = self.memory.get(node_id)
        if budget is None:
            return []
        used = levels(self._on_node[node_id], window)
        return [span for span, level in used if level + memory_mib > budget]
