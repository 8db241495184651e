"""Counts the free seats of a profile over time.

A booking that has not begun can still be moved to any card that its desktop can use. So at each
moment the count packs those bookings as tightly as it can, and reports the seats that are left. It
is an estimate: only the planner decides whether a request fits.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

from bookables.core import nvlink
from bookables.core.ledger import ALWAYS, CardOffer, Demand, Hold, Ledger
from bookables.core.planner import layouts
from bookables.core.seat_packing import CardClass, packing_for
from bookables.core.spans import Load, Span, levels

# By how much an amount rises or falls at each moment.
Changes = dict[datetime, int]


class Group(NamedTuple):
    """What some bookings have in common, which makes their seats interchangeable."""

    profile: str
    # The cards that their seats may be on. If there are none, they count only for caps and memory.
    card_ids: frozenset[int]
    # The node that they are on, and each desktop's memory. Both may be left out if memory is ample.
    node_id: int | None = None
    memory_mib: int = 0
    # Each desktop's number of GPUs. It may be left out if no card has an NVLink.
    gpu_count: int = 1


class BookingTotals:
    """The seats and the memory that bookings hold over time, added up."""

    def __init__(self) -> None:
        self.seats: dict[Group, Changes] = defaultdict(lambda: defaultdict(int))
        # The guests' memory in MiB, by node id.
        self.memory: dict[int, Changes] = defaultdict(lambda: defaultdict(int))

    def add(self, group: Group, start: datetime, end: datetime, seats: int, desktops: int) -> None:
        changes = self.seats[group]
        changes[start] += seats
        changes[end] -= seats
        if group.node_id is not None:
            changes, mib = self.memory[group.node_id], desktops * group.memory_mib
            changes[start] += mib
            changes[end] -= mib


def free_seats(
    ledger: Ledger,
    demand: Demand,
    window: Span,
    more: Sequence[BookingTotals] = (),
    *,
    enough: int | None = None,
) -> list[Load]:
    """Returns the number of seats that are free for the demand, as steps that cover the window.

    A node offers only as many seats as it has memory for. A caller that only needs to know whether
    `enough` desktops fit saves work by saying so, and counts above that are then not exact.

    A week of a large site has too many bookings to load one by one. So a caller may have the
    database add up those that have not begun, and pass them as `more` instead of in the ledger.
    """
    totals = [_totals_of(ledger.holds), *more]
    if linked := nvlink.linked_profiles(ledger.cards):
        demand = replace(demand, card_ids=nvlink.usable_ids(ledger.cards, demand))
    memory = _MemoryLimits(ledger, demand, totals, enough)
    node_of = {card.id: card.node_id for card in ledger.cards}
    groups: dict[Group, list[Changes]] = defaultdict(list)
    # Most groups have the same cards, of which a large site has hundreds.
    in_ledger = cache(lambda card_ids: card_ids.intersection(node_of))
    for group, changes in (item for each in totals for item in each.seats.items()):
        card_ids = in_ledger(group.card_ids)
        if group.profile in linked:
            its_demand = Demand(group.profile, card_ids, group.gpu_count)
            card_ids = nvlink.usable_ids(ledger.cards, its_demand)
        if card_ids:
            # The cards now say all that the number of GPUs did, and without it more are alike.
            alike = group._replace(card_ids=card_ids, gpu_count=1)
            groups[memory.simplified(alike)].append(changes)
    counts = []
    for node_ids in _joined_nodes(node_of, groups):
        cards = [card for card in ledger.cards if card.node_id in node_ids]
        if any(card.id in demand.card_ids for card in cards):
            own = {g: groups[g] for g in groups if node_of[min(g.card_ids)] in node_ids}
            counts.append(_count_free(cards, own, ledger, demand, window, memory))
    steps = counts[0] if len(counts) == 1 else list(levels(chain(*counts), window))
    if (cap := ledger.caps.get(demand.profile)) is not None:
        in_use = (
            (Span(moment, ALWAYS.end), change)
            for each in totals
            for group, changes in each.seats.items()
            if group.profile == demand.profile
            for moment, change in changes.items()
        )
        both = side_by_side(window, steps, in_use)
        steps = [(span, min(seats, cap - used)) for span, (seats, used) in both]
    if cap is None and demand.seats == 1:
        return steps
    return list(levels(((span, n) for span, n in steps if n >= demand.seats), window))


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


def _totals_of(holds: Iterable[Hold]) -> BookingTotals:
    totals = BookingTotals()
    for hold in holds:
        # The seats of a fixed hold are not packed, but taken off its own cards.
        card_ids = frozenset() if hold.fixed else hold.usable
        if not hold.fixed and hold.spots[0].card_id not in card_ids:
            # A booking may stay on a card that it could no longer be moved to.
            card_ids = card_ids.union(hold.card_ids)
        group = Group(hold.profile, card_ids, hold.node_id, hold.memory_mib, len(hold.spots))
        totals.add(group, hold.span.start, hold.span.end, len(hold.spots), 1)
    return totals


def _joined_nodes(node_of: Mapping[int, int], groups: Iterable[Group]) -> set[frozenset[int]]:
    """Splits the nodes into sets, so that no booking can move from one set to another."""
    sets = {frozenset([node_id]) for node_id in node_of.values()}
    for card_ids in {group.card_ids for group in groups}:
        node_ids = {node_of[card_id] for card_id in card_ids}
        joined = {each for each in sets if each & node_ids}
        sets = sets - joined | {frozenset[int]().union(*joined)}
    return sets


class _FixedSeat(NamedTuple):
    """A seat that cannot move. Its span includes any changeover gap that the asker would need."""

    profile: str
    span: Span
    slot: int | None


class _NodeRoom(NamedTuple):
    """What a node's free memory allows at some moment. None means that it sets no limit."""

    # How many desktops like the asker's fit.
    desktops: int | None = None
    # The memory of the largest booked desktop that could still move to the node.
    largest_mib: int | None = None


class _MemoryLimits:
    """Finds the nodes whose memory can run out, and the moments at which their room changes."""

    def __init__(
        self, ledger: Ledger, demand: Demand, totals: Sequence[BookingTotals], enough: int | None
    ) -> None:
        sizes = sorted({0, *(group.memory_mib for each in totals for group in each.seats)})
        seats: Counter[int] = Counter()
        for card in ledger.cards:
            seats[card.node_id] += card.seats.get(demand.profile, 0) * (card.id in demand.card_ids)
        self.changes: dict[int, list[tuple[datetime, _NodeRoom]]] = defaultdict(list)
        # These nodes are at times too full for some booking to move to them.
        self._crowded: set[int] = set()
        for node_id, budget in ledger.memory.items():
            wanted = min(seats[node_id] // demand.seats, enough or seats[node_id])
            ample = max(sizes[-1], wanted * demand.memory_mib)
            changes = [item for each in totals for item in each.memory.get(node_id, {}).items()]
            if sum(mib for _, mib in changes if mib > 0) + ample <= budget:
                continue
            moments, amounts = zip((ALWAYS.start, 0), *sorted(changes), strict=True)
            before = _NodeRoom()
            for moment, used in dict(zip(moments, accumulate(amounts), strict=True)).items():
                spare = max(0, budget - used)
                room = _NodeRoom(
                    spare // demand.memory_mib if spare < wanted * demand.memory_mib else None,
                    max(mib for mib in sizes if mib <= spare) if spare < sizes[-1] else None,
                )
                if room != before:
                    self.changes[node_id].append((moment, before := room))
                if room.largest_mib is not None:
                    self._crowded.add(node_id)

    def simplified(self, group: Group) -> Group:
        """Drops the group's node and memory unless they matter, so that more groups are alike."""
        node_id = group.node_id if group.node_id in self._crowded else None
        return group._replace(node_id=node_id, memory_mib=group.memory_mib if self._crowded else 0)


def _count_free(
    cards: Sequence[CardOffer],
    groups: Mapping[Group, Sequence[Changes]],
    ledger: Ledger,
    demand: Demand,
    window: Span,
    memory: _MemoryLimits,
) -> list[Load]:
    """Sweeps through the window, and packs the held seats again at each moment of change."""
    keys, by_id = list(groups), {card.id: card for card in cards}
    events = _seat_events(cards, groups, demand, ledger.changeover)
    fixed = [hold for hold in ledger.holds if hold.fixed and hold.spots[0].card_id in by_id]
    on_card = defaultdict(list)
    for hold in fixed:
        for spot in hold.spots:
            card = by_id[spot.card_id]
            other_kind = card.shape(hold.profile).kind != card.shape(demand.profile).kind
            span = hold.span.widened(ledger.changeover) if other_kind else hold.span
            on_card[card.id].append(_FixedSeat(hold.profile, span, spot.slot))
    # These are the moments at which a card's class may change.
    reclassify: dict[datetime, list[CardOffer]] = defaultdict(list, {window.start: list(cards)})
    rooms_from: dict[datetime, dict[int, _NodeRoom]] = defaultdict(dict)
    for card in cards:
        spans = {pin.span for pin in card.pins} | {seat.span for seat in on_card[card.id]}
        for span in spans:
            reclassify[span.start].append(card)
            reclassify[span.end].append(card)
        for moment, room in memory.changes.get(card.node_id, ()):
            reclassify[moment].append(card)
            rooms_from[moment][card.node_id] = room
    held, profiles = [0] * len(keys), tuple(group.profile for group in keys)
    rooms: dict[int, _NodeRoom] = defaultdict(_NodeRoom)
    classes: dict[int, CardClass] = {}
    edges: list[tuple[datetime, int]] = []
    packing = packing_for((), profiles, demand)
    for moment in sorted(m for m in {*events, *reclassify} if m < window.end):
        for index, change in events.get(moment, ()):
            held[index] += change
        if moment in reclassify:
            rooms |= rooms_from.get(moment, {})
            if moment >= window.start:
                for card in reclassify[moment]:
                    present = [seat for seat in on_card[card.id] if seat.span.contains(moment)]
                    room = rooms[card.node_id]
                    classes[card.id] = _class_of(card, present, moment, demand, keys, room)
                packing = packing_for(tuple(classes.values()), profiles, demand)
        if moment >= window.start:
            free = packing.free(tuple(held))
            if not edges or edges[-1][1] != free:
                edges.append((moment, free))
    ends = [moment for moment, _ in edges[1:]] + [window.end]
    return [(Span(start, end), free) for (start, free), end in zip(edges, ends, strict=True)]


def _seat_events(
    cards: Sequence[CardOffer],
    groups: Mapping[Group, Sequence[Changes]],
    demand: Demand,
    changeover: timedelta,
) -> dict[datetime, list[tuple[int, int]]]:
    """Returns, for each moment, the index of each group whose seats change, and by how many."""
    kinds = {profile: card.shape(profile).kind for card in cards for profile in card.seats}
    events: dict[datetime, list[tuple[int, int]]] = defaultdict(list)
    for index, (group, parts) in enumerate(groups.items()):
        by_moment = parts[0]
        if len(parts) > 1:
            by_moment = defaultdict(int)
            for moment, change in (item for part in parts for item in part.items()):
                by_moment[moment] += change
        # A seat of another kind also takes its card for the changeover gap, before and after.
        other_kind = kinds.get(group.profile) not in (None, kinds.get(demand.profile))
        for moment, change in by_moment.items():
            if change:
                gap = (-changeover if change > 0 else changeover) if other_kind else None
                events[moment + gap if gap else moment].append((index, change))
    return events


def _class_of(
    card: CardOffer,
    fixed: Collection[_FixedSeat],
    moment: datetime,
    demand: Demand,
    groups: Sequence[Group],
    room: _NodeRoom,
) -> CardClass:
    """Returns what a card can carry at a moment, given its plans and the seats fixed on it then."""
    pinned = {pin.profile for pin in card.pins if pin.span.contains(moment)}
    names = [name for name in card.seats if pinned == {name} or not (pinned or card.planned_only)]
    taken = used = 0
    for profile, _, slot in fixed:
        shape = card.shape(profile)
        if slot is None:
            names = [name for name in names if name == profile and not shape.starts]
            used += 1
        else:
            names = [n for n in names if card.shape(n).starts and card.shape(n).kind == shape.kind]
            taken |= layouts.covered(slot, shape.size)
    offers = ((n, card.seats[n] - used, card.shape(n)) for n in names if card.seats[n] > used)
    allowed = frozenset(
        index
        for index, group in enumerate(groups)
        if card.id in group.card_ids
        and (
            room.largest_mib is None
            or group.memory_mib <= room.largest_mib
            or group.node_id == card.node_id
        )
    )
    usable = card.id in demand.card_ids and room.desktops != 0
    alone = usable and (demand.seats > 1 or room.desktops is not None)
    node_id, most = (card.node_id, room.desktops) if alone else (None, None)
    return CardClass(
        tuple(sorted(offers)), taken, usable, allowed, node_id, most, card.nvlink_group
    )
