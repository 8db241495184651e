"""How many seats are free over time, once bookings that have not begun are packed tightly."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from bookables.core.ledger import CardOffer, Demand, Hold, Ledger, Shape
from bookables.core.planner import layouts
from bookables.core.spans import Load, Span, levels

# By profile: how many more seats are held from each moment on.
Changes = Mapping[str, Mapping[datetime, int]]


@dataclass(frozen=True, slots=True)
class _Sort:
    """What interchangeable cards can carry at some moment."""

    offers: tuple[tuple[str, int, Shape], ...]
    usable: bool
    # Slots that sessions hold.
    taken: int = 0


class Bundle(NamedTuple):
    """Bookings that are alike in all that a count looks at, and that have not begun."""

    profile: str
    span: Span
    node_id: int
    # Whether their cards are the ledger's.
    on_offer: bool
    seats: int
    memory_mib: int


def free_seats(
    ledger: Ledger, demand: Demand, window: Span, more: Iterable[Bundle] = ()
) -> list[Load]:
    """Steps that cover the window. A node short of memory for the demand offers nothing.

    `more` is held besides the ledger's holds.
    """
    card_ids = {card.id for card in ledger.cards}
    changes: dict[str, dict[datetime, int]] = defaultdict(lambda: defaultdict(int))
    guests, in_use = defaultdict(list), []
    singles = (
        Bundle(
            h.profile, h.span, h.node_id, h.spots[0].card_id in card_ids, len(h.spots), h.memory_mib
        )
        for h in ledger.holds
    )
    for profile, span, node_id, on_offer, seats, memory_mib in (*singles, *more):
        guests[node_id].append((span, memory_mib))
        if on_offer:
            changes[profile][span.start] += seats
            changes[profile][span.end] -= seats
        if profile == demand.profile:
            in_use.append((span, seats))
    short = {
        node_id: [s for s, used in levels(guests[node_id], window) if used > room]
        for node_id, budget in ledger.memory.items()
        if sum(mib for _, mib in guests[node_id]) > (room := budget - demand.memory_mib)
    }
    begun = [hold for hold in ledger.holds if hold.fixed and hold.spots[0].card_id in card_ids]
    steps = by_count(ledger.cards, changes, begun, demand, window, ledger.changeover, short)
    if (cap := ledger.caps.get(demand.profile)) is not None:
        steps = capped(steps, cap, in_use, window)
    by_node: Counter[int] = Counter()
    for card in (card for card in ledger.cards if card.id in demand.card_ids):
        by_node[card.node_id] += card.seats.get(demand.profile, 0)
    most = max(by_node.values(), default=0)
    return list(levels(((s, n) for s, n in steps if min(n, most) >= demand.seats), window))


def capped(steps: Sequence[Load], cap: int, in_use: Iterable[Load], window: Span) -> list[Load]:
    # Two counts in one sum, so that one sweep gives both.
    shift = max(free for _, free in steps) + 1
    both = levels([*steps, *((span, used * shift) for span, used in in_use)], window)
    least = ((span, max(0, min(total % shift, cap - total // shift))) for span, total in both)
    return list(levels(least, window))


def by_count(
    cards: Sequence[CardOffer],
    changes: Changes,
    begun: Sequence[Hold],
    demand: Demand,
    window: Span,
    changeover: timedelta,
    short: Mapping[int, Sequence[Span]] | None = None,
) -> list[Load]:
    """`changes` counts all seats on the cards, those `begun` too. `short` is by node."""
    kinds = {profile: card.shape(profile).kind for card in cards for profile in card.seats}
    events: dict[datetime, list[tuple[str, int]]] = defaultdict(list)
    for profile, by_moment in changes.items():
        slow = kinds.get(profile) not in (None, kinds.get(demand.profile))
        for moment, change in by_moment.items():
            if change:
                gap = (-changeover if change > 0 else changeover) if slow else None
                events[moment + gap if gap else moment].append((profile, change))
    on_card = defaultdict(list)
    for hold in begun:
        for spot in hold.spots:
            on_card[spot.card_id].append((hold, spot.slot))
            if spot.slot is not None:
                events[hold.span.start].append((hold.profile, -1))
                events[hold.span.end].append((hold.profile, 1))
    turns: dict[datetime, list[CardOffer]] = defaultdict(list, {window.start: list(cards)})
    lacking = short or {}
    for card in cards:
        spans = [pin.span for pin in card.pins] + [hold.span for hold, _ in on_card[card.id]]
        for span in (*spans, *lacking.get(card.node_id, ())):
            turns[span.start].append(card)
            turns[span.end].append(card)
    held: dict[str, int] = defaultdict(int)
    sorts: dict[int, _Sort] = {}
    edges: list[tuple[datetime, int]] = []
    packing = _Packing(Counter(), demand.profile)
    for moment in sorted(m for m in {*events, *turns} if m < window.end):
        for profile, change in events.get(moment, ()):
            held[profile] += change
        if moment < window.start:
            continue
        if moment in turns:
            for card in turns[moment]:
                lacks = any(span.holds(moment) for span in lacking.get(card.node_id, ()))
                usable = card.id in demand.card_ids and not lacks
                sorts[card.id] = _sort_of(card, on_card[card.id], moment, usable=usable)
            packing = _Packing(Counter(sorts.values()), demand.profile)
        free = packing.free(held)
        if not edges or edges[-1][1] != free:
            edges.append((moment, free))
    ends = [moment for moment, _ in edges[1:]] + [window.end]
    return [(Span(start, end), free) for (start, free), end in zip(edges, ends, strict=True)]


def _sort_of(
    card: CardOffer, begun: Sequence[tuple[Hold, int | None]], moment: datetime, *, usable: bool
) -> _Sort:
    pinned = {pin.profile for pin in card.pins if pin.span.holds(moment)}
    names = [name for name in card.seats if pinned == {name} or not (pinned or card.planned_only)]
    taken = 0
    for hold, slot in begun:
        if not hold.span.holds(moment):
            continue
        shape = card.shape(hold.profile)
        if slot is None:
            names = [name for name in names if name == hold.profile and not shape.starts]
        else:
            names = [n for n in names if card.shape(n).starts and card.shape(n).kind == shape.kind]
            taken |= layouts.covered(slot, shape.size)
    offers = ((name, card.seats[name], card.shape(name)) for name in names if card.seats[name])
    return _Sort(tuple(sorted(offers)), usable, taken)


class _Packing:
    """Packs the other profiles where they cost the wanted one least, and counts what is left."""

    def __init__(self, sorts: Counter[_Sort], wanted: str) -> None:
        self.sorts, self.cards, self.wanted = list(sorts), list(sorts.values()), wanted
        self.shapes = [tuple(sorted({s for _, _, s in x.offers if s.starts})) for x in self.sorts]
        self.options: dict[str, list[tuple[int, int, Shape]]] = defaultdict(list)
        for index, sort in enumerate(self.sorts):
            for profile, seats, shape in sort.offers:
                self.options[profile].append((index, seats, shape))
        self.own = {index: (seats, shape) for index, seats, shape in self.options.pop(wanted, [])}
        for options in self.options.values():
            options.sort(key=lambda option: self._cost(*option[:2]))
        # Those with the least choice go first, and the largest of those.
        self.order = sorted(
            self.options,
            key=lambda p: (sum(self.cards[o[0]] for o in self.options[p]), self.options[p][0][1]),
        )

    def _cost(self, index: int, seats: int) -> tuple[float, bool, int]:
        sort = self.sorts[index]
        lost = self.own[index][0] if sort.usable and index in self.own else 0
        return lost / seats, not sort.taken, len(sort.offers)

    def free(self, held: Mapping[str, int]) -> int:
        left = list(self.cards)
        # Cards with mixed sizes on them: the sort, the kind, and the slots taken.
        opened: list[tuple[int, str, int]] = []
        for profile in self.order:
            seats = held.get(profile, 0)
            for index, most, shape in self.options[profile]:
                if seats <= 0:
                    break
                if shape.starts:
                    seats = self._mix(index, shape, seats, left, opened)
                else:
                    cards = min(left[index], -(-seats // most))
                    left[index] -= cards
                    seats -= cards * most
        room = [0, 0]
        for index, (most, shape) in self.own.items():
            sort = self.sorts[index]
            each = min(most, layouts.seats_left(shape, sort.taken)) if shape.starts else most
            room[sort.usable] += left[index] * each + sum(
                min(most, layouts.seats_left(shape, taken))
                for other, kind, taken in opened
                if other == index and kind == shape.kind
            )
        return max(0, room[True] - max(0, held.get(self.wanted, 0) - room[False]))

    def _mix(
        self,
        index: int,
        shape: Shape,
        seats: int,
        left: list[int],
        opened: list[tuple[int, str, int]],
    ) -> int:
        """Returns the seats that found no place on cards of this sort."""
        position = 0
        while seats and (position < len(opened) or left[index]):
            if position == len(opened):
                left[index] -= 1
                opened.append((index, shape.kind, self.sorts[index].taken))
            other, kind, taken = opened[position]
            while (other, kind) == (index, shape.kind) and seats:
                if not (starts := layouts.open_starts(self.shapes[index], shape, taken)):
                    break
                taken |= layouts.covered(starts[0][1], shape.size)
                seats -= 1
            opened[position] = (other, kind, taken)
            position += 1
        return seats
