"""Counts the free seats of a profile over time.

A booking that has not begun can still be moved to another card. So at each moment the count packs
those bookings as tightly as it can, and reports the seats that are left. It is an estimate: only
the planner decides whether a request fits.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from bookables.core.ledger import CardOffer, Demand, Hold, Ledger, Shape
from bookables.core.planner import layouts
from bookables.core.spans import Load, Span, levels

# For each profile, the change in the number of held seats at each moment.
SeatChanges = Mapping[str, Mapping[datetime, int]]


@dataclass(frozen=True, slots=True)
class _CardClass:
    """What a card can carry at some moment. Cards of one class are interchangeable."""

    # Each profile that the card can carry, with its number of seats and its shape.
    offers: tuple[tuple[str, int, Shape], ...]
    # Whether the desktop that asks can use the card.
    usable: bool
    # A bit mask of the slots that are covered by bookings that cannot move.
    taken: int = 0


class BookingTotal(NamedTuple):
    """The sum of bookings that have not begun, and that have the same profile, span and node."""

    profile: str
    span: Span
    node_id: int
    # Whether their seats are on the ledger's cards. Other seats count only for caps and memory.
    on_ledger: bool
    seats: int
    memory_mib: int


def free_seats(
    ledger: Ledger,
    demand: Demand,
    window: Span,
    totals: Iterable[BookingTotal] = (),
    seat_changes: SeatChanges | None = None,
) -> list[Load]:
    """Returns the number of seats that are free for the demand, as steps that cover the window.

    Bookings are taken to be free to move among all of the ledger's cards. A node offers no seats
    while it lacks the memory for the demand.

    A week of a large site has too many bookings to load one by one, so a caller may have the
    database add them up, and leave them out of the ledger. `totals` count just as holds do.
    `seat_changes` are cheaper still, but only take seats: they count for neither caps nor memory.
    """
    card_ids = {card.id for card in ledger.cards}
    changes: dict[str, dict[datetime, int]] = defaultdict(lambda: defaultdict(int))
    for profile, by_moment in (seat_changes or {}).items():
        changes[profile].update(by_moment)
    guests, in_use = defaultdict(list), []
    singles = (
        BookingTotal(
            h.profile, h.span, h.node_id, h.spots[0].card_id in card_ids, len(h.spots), h.memory_mib
        )
        for h in ledger.holds
    )
    for profile, span, node_id, on_ledger, seats, memory_mib in (*singles, *totals):
        guests[node_id].append((span, memory_mib))
        if on_ledger:
            changes[profile][span.start] += seats
            changes[profile][span.end] -= seats
        if profile == demand.profile:
            in_use.append((span, seats))
    short_of_memory = {
        node_id: [s for s, used in levels(guests[node_id], window) if used > room]
        for node_id, budget in ledger.memory.items()
        if sum(mib for _, mib in guests[node_id]) > (room := budget - demand.memory_mib)
    }
    begun = [hold for hold in ledger.holds if hold.fixed and hold.spots[0].card_id in card_ids]
    steps = _count_free(
        ledger.cards, changes, begun, demand, window, ledger.changeover, short_of_memory
    )
    if (cap := ledger.caps.get(demand.profile)) is not None:
        steps = within_cap(steps, cap, in_use, window)
    # All of a desktop's seats must be on one node.
    by_node: Counter[int] = Counter()
    for card in (card for card in ledger.cards if card.id in demand.card_ids):
        by_node[card.node_id] += card.seats.get(demand.profile, 0)
    most = max(by_node.values(), default=0)
    return list(levels(((s, n) for s, n in steps if min(n, most) >= demand.seats), window))


def within_cap(steps: Sequence[Load], cap: int, in_use: Iterable[Load], window: Span) -> list[Load]:
    """Lowers each step to the number of seats that the profile's cap still allows."""
    both = side_by_side(window, steps, in_use)
    allowed = ((span, max(0, min(free, cap - used))) for span, (free, used) in both)
    return list(levels(allowed, window))


def side_by_side(window: Span, *series: Iterable[Load]) -> Iterator[tuple[Span, list[int]]]:
    """Sums each series of loads by itself, and yields every step with the level of each series.

    The steps cover the window. A new one begins wherever the level of any series changes.
    """
    level_from = [{span.start: level for span, level in levels(each, window)} for each in series]
    starts = sorted({start for each in level_from for start in each})
    current = [0] * len(series)
    for start, end in pairwise([*starts, window.end]):
        current = [each.get(start, level) for each, level in zip(level_from, current, strict=True)]
        yield Span(start, end), current


def _count_free(
    cards: Sequence[CardOffer],
    changes: SeatChanges,
    begun: Sequence[Hold],
    demand: Demand,
    window: Span,
    changeover: timedelta,
    short_of_memory: Mapping[int, Sequence[Span]],
) -> list[Load]:
    """Sweeps through the window, and packs the held seats again at each moment of change.

    `changes` counts all seats on the cards, including those of the `begun` holds.
    `short_of_memory` has, for each node, the spans in which the demand's desktop does not fit.
    """
    kinds = {profile: card.shape(profile).kind for card in cards for profile in card.seats}
    events: dict[datetime, list[tuple[str, int]]] = defaultdict(list)
    for profile, by_moment in changes.items():
        # A seat of another kind also takes its card for the changeover gap, before and after.
        other_kind = kinds.get(profile) not in (None, kinds.get(demand.profile))
        for moment, change in by_moment.items():
            if change:
                gap = (-changeover if change > 0 else changeover) if other_kind else None
                events[moment + gap if gap else moment].append((profile, change))
    on_card = defaultdict(list)
    for hold in begun:
        for spot in hold.spots:
            on_card[spot.card_id].append((hold, spot.slot))
            if spot.slot is not None:
                # Its slots are marked as taken on its own card, so it is not packed again.
                events[hold.span.start].append((hold.profile, -1))
                events[hold.span.end].append((hold.profile, 1))
    # These are the moments at which a card's class may change.
    reclassify: dict[datetime, list[CardOffer]] = defaultdict(list, {window.start: list(cards)})
    for card in cards:
        spans = [pin.span for pin in card.pins] + [hold.span for hold, _ in on_card[card.id]]
        for span in (*spans, *short_of_memory.get(card.node_id, ())):
            reclassify[span.start].append(card)
            reclassify[span.end].append(card)
    held: dict[str, int] = defaultdict(int)
    classes: dict[int, _CardClass] = {}
    edges: list[tuple[datetime, int]] = []
    packing = _Packing(Counter(), demand.profile)
    for moment in sorted(m for m in {*events, *reclassify} if m < window.end):
        for profile, change in events.get(moment, ()):
            held[profile] += change
        if moment < window.start:
            continue
        if moment in reclassify:
            for card in reclassify[moment]:
                lacks = any(span.contains(moment) for span in short_of_memory.get(card.node_id, ()))
                usable = card.id in demand.card_ids and not lacks
                classes[card.id] = _class_of(card, on_card[card.id], moment, usable=usable)
            packing = _Packing(Counter(classes.values()), demand.profile)
        free = packing.free(held)
        if not edges or edges[-1][1] != free:
            edges.append((moment, free))
    ends = [moment for moment, _ in edges[1:]] + [window.end]
    return [(Span(start, end), free) for (start, free), end in zip(edges, ends, strict=True)]


def _class_of(
    card: CardOffer, begun: Sequence[tuple[Hold, int | None]], moment: datetime, *, usable: bool
) -> _CardClass:
    """Returns what a card can carry at a moment, given its plans and the holds that have begun."""
    pinned = {pin.profile for pin in card.pins if pin.span.contains(moment)}
    names = [name for name in card.seats if pinned == {name} or not (pinned or card.planned_only)]
    taken = 0
    for hold, slot in begun:
        if not hold.span.contains(moment):
            continue
        shape = card.shape(hold.profile)
        if slot is None:
            names = [name for name in names if name == hold.profile and not shape.starts]
        else:
            names = [n for n in names if card.shape(n).starts and card.shape(n).kind == shape.kind]
            taken |= layouts.covered(slot, shape.size)
    offers = ((name, card.seats[name], card.shape(name)) for name in names if card.seats[name])
    return _CardClass(tuple(sorted(offers)), usable, taken)


class _Packing:
    """Packs the seats of other profiles where they cost the wanted profile the fewest seats."""

    def __init__(self, classes: Counter[_CardClass], wanted: str) -> None:
        self.classes, self.cards, self.wanted = list(classes), list(classes.values()), wanted
        self.shapes = [tuple(sorted({s for _, _, s in x.offers if s.starts})) for x in self.classes]
        # For each profile, the classes that can carry it, with its seats and shape on each.
        self.options: dict[str, list[tuple[int, int, Shape]]] = defaultdict(list)
        for index, card_class in enumerate(self.classes):
            for profile, seats, shape in card_class.offers:
                self.options[profile].append((index, seats, shape))
        self.wanted_options = {
            index: (seats, shape) for index, seats, shape in self.options.pop(wanted, [])
        }
        for options in self.options.values():
            options.sort(key=lambda option: self._cost(*option[:2]))
        # Profiles that the fewest cards can carry are packed first, and larger ones before smaller.
        self.order = sorted(
            self.options,
            key=lambda p: (sum(self.cards[o[0]] for o in self.options[p]), self.options[p][0][1]),
        )

    def _cost(self, index: int, seats: int) -> tuple[float, bool, int]:
        """Ranks a class for another profile, first by the wanted seats lost for each seat."""
        card_class = self.classes[index]
        lost = (
            self.wanted_options[index][0]
            if card_class.usable and index in self.wanted_options
            else 0
        )
        return lost / seats, not card_class.taken, len(card_class.offers)

    def free(self, held: Mapping[str, int]) -> int:
        """Returns the wanted profile's free seats, given the seats that each profile holds."""
        left = list(self.cards)
        # Each card on which sizes mix is listed with its class, its kind and the slots taken.
        opened: list[tuple[int, str, int]] = []
        for profile in self.order:
            seats = held.get(profile, 0)
            for index, most, shape in self.options[profile]:
                if seats <= 0:
                    break
                if shape.starts:
                    seats = self._pack_slots(index, shape, seats, left, opened)
                else:
                    cards = min(left[index], -(-seats // most))
                    left[index] -= cards
                    seats -= cards * most
        usable_room = other_room = 0
        for index, (most, shape) in self.wanted_options.items():
            card_class = self.classes[index]
            each = min(most, layouts.seats_left(shape, card_class.taken)) if shape.starts else most
            room = left[index] * each + sum(
                min(most, layouts.seats_left(shape, taken))
                for other, kind, taken in opened
                if other == index and kind == shape.kind
            )
            if card_class.usable:
                usable_room += room
            else:
                other_room += room
        # The wanted profile's own bookings first fill the cards that the desktop cannot use.
        return max(0, usable_room - max(0, held.get(self.wanted, 0) - other_room))

    def _pack_slots(
        self,
        index: int,
        shape: Shape,
        seats: int,
        left: list[int],
        opened: list[tuple[int, str, int]],
    ) -> int:
        """Packs seats into the slots of one class of cards, and returns how many did not fit."""
        position = 0
        while seats and (position < len(opened) or left[index]):
            if position == len(opened):
                left[index] -= 1
                opened.append((index, shape.kind, self.classes[index].taken))
            other, kind, taken = opened[position]
            while (other, kind) == (index, shape.kind) and seats:
                if not (starts := layouts.open_starts(self.shapes[index], shape, taken)):
                    break
                taken |= layouts.covered(starts[0][1], shape.size)
                seats -= 1
            opened[position] = (other, kind, taken)
            position += 1
        return seats
