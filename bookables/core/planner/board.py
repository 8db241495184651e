"""The board is the planner's working copy of a ledger, on which it tries seats on cards.

Every change to the board is written to a journal. A search notes the journal's length, which is
called a *mark*, tries something, and calls `undo(mark)` if that did not work. This module also has
the simplest way to seat a desktop: on free seats, with nothing moved. `cards` explains steps, masks
and slots.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from itertools import accumulate
from operator import add

from bookables.core import nvlink
from bookables.core.ledger import CardOffer, Demand, Hold, Ledger, Spot
from bookables.core.planner import layouts
from bookables.core.planner.cards import BoardCard, BoardNode, BoardSeat, SeatGroup
from bookables.core.spans import Span

# A card of the board, and the slot on it.
BoardSpot = tuple[BoardCard, int | None]


class Board:
    """All the cards, nodes and seats of one search. It is empty until `load` is called.

    Time is cut into steps when the board is made, at the ends of the ledger's holds and pins, at
    those of `spans`, and at `cuts`. Any other span must lie inside one of `spans`, and takes up
    every step that it touches.
    """

    def __init__(
        self, ledger: Ledger, spans: Iterable[Span] = (), cuts: Iterable[datetime] = ()
    ) -> None:
        self.ledger = ledger
        self._gap = gap = ledger.changeover if ledger.needs_gaps else timedelta()
        every = [*spans, *(hold.span for hold in ledger.holds)]
        starts, ends = {span.start for span in every}, {span.end for span in every}
        if gap:
            starts |= {start - gap for start in starts}
            ends |= {end + gap for end in ends}
        pinned = [pin.span for card in ledger.cards for pin in card.pins]
        moments = sorted(starts.union(ends, cuts, *((span.start, span.end) for span in pinned)))
        self._step = {moment: step for step, moment in enumerate(moments)}
        self.moments = moments
        self.nodes = {
            node_id: BoardNode(ledger.memory.get(node_id), [0] * len(moments))
            for node_id in dict.fromkeys(card.node_id for card in ledger.cards)
        }
        self.cards: dict[int, BoardCard] = {}
        for offer in ledger.cards:
            pins: dict[str | None, int] = defaultdict(int)
            for pin in offer.pins:
                pins[pin.profile] |= self.mask(pin.span)
            node = self.nodes[offer.node_id]
            node.cards.append(card := BoardCard(offer, node, dict(pins), gaps=bool(self._gap)))
            self.cards[offer.id] = card
        # The number of seats, by profile and step. `counts` has those on the board's cards.
        # `elsewhere` has those on the site's other cards, which matter only to seat caps.
        self.counts: dict[str, list[int]] = defaultdict(lambda: [0] * len(moments))
        self.elsewhere: dict[str, list[int]] = defaultdict(lambda: [0] * len(moments))
        # The seats of each booking or requested desktop, by `BoardSeat.key`.
        self.desktops: dict[int, SeatGroup] = {}
        self.fixed: list[BoardSeat] = []
        # Each entry is a seat with the card, slot and `counted` that it had before a change.
        self.journal: list[tuple[BoardSeat, BoardCard | None, int | None, bool]] = []
        self._usable: dict[tuple[str, frozenset[int], int], list[BoardCard]] = {}
        self._linked_profiles = nvlink.linked_profiles(ledger.cards)

    def load(self, holds: Iterable[Hold]) -> "Board":
        """Puts each hold where the ledger has it, without checking that it fits there.

        A large site has thousands of holds, so each card, count and node is updated only once.
        """
        on_card, on_node = defaultdict(list), defaultdict(list)
        here: dict[str, list[BoardSeat]] = defaultdict(list)
        elsewhere: dict[str, list[BoardSeat]] = defaultdict(list)
        for hold in holds:
            seats = self.seats_of(hold)
            on_node[hold.node_id].append(seats[0])
            for seat, (card_id, slot) in zip(seats, hold.spots, strict=True):
                if card := self.cards.get(card_id):
                    seat.card, seat.slot, seat.counted = card, slot, True
                    on_card[card].append(seat)
                    if seat.fixed:
                        self.fixed.append(seat)
                (here if card else elsewhere)[hold.profile].append(seat)
        for card, its_seats in on_card.items():
            card.add(its_seats)
        for counts, by_profile in ((self.counts, here), (self.elsewhere, elsewhere)):
            for profile, its_seats in by_profile.items():
                _add_all(counts[profile], its_seats, [1] * len(its_seats))
        for node_id, guests in on_node.items():
            if (node := self.nodes.get(node_id)) and node.budget is not None:
                _add_all(node.used, guests, [guest.memory for guest in guests])
        return self

    def steps(self, span: Span) -> tuple[int, int]:
        """Returns the span's first step, and the one after its last."""
        try:
            return self._step[span.start], self._step[span.end]
        except KeyError:
            return bisect_right(self.moments, span.start) - 1, bisect_left(self.moments, span.end)

    def mask(self, span: Span) -> int:
        first, last = self.steps(span)
        return (1 << last) - (1 << first)

    def seats_of(self, hold: Hold) -> SeatGroup:
        """Creates the seats of an existing booking, off the board.

        They are fixed if the hold is, and also if the booking reaches beyond the ledger's window or
        cards, since nothing is known about what a move would run into there.
        """
        span, count = hold.span, len(hold.spots)
        usable = self._cards_for(hold.profile, hold.usable, count)
        seats = self._new_seats(hold.booking_id, hold.profile, span, usable, count)
        seats[0].memory = hold.memory_mib
        known = self.ledger.window.covers(span.widened(self._gap) if self._gap else span)
        fixed = hold.fixed or not known
        for spot in hold.spots:
            fixed = fixed or spot.card_id not in self.cards
        for seat, spot in zip(seats, hold.spots, strict=True):
            seat.preferred, seat.fixed, seat.back_to_back = spot, fixed, hold.back_to_back
        return seats

    def seats_for(self, key: int, demand: Demand, span: Span) -> SeatGroup:
        """Creates the seats that one desktop needs, off the board."""
        card_ids = demand.card_ids
        if demand.only_preferred and demand.profile in self._linked_profiles:
            card_ids = card_ids.intersection(spot.card_id for spot in demand.preferred)
        usable = self._cards_for(demand.profile, card_ids, demand.seats)
        seats = self._new_seats(key, demand.profile, span, usable, demand.seats)
        seats[0].memory = demand.memory_mib
        for seat in seats:
            seat.linked = seat.linked and not demand.only_preferred
        for seat, preferred in zip(seats, demand.preferred, strict=False):
            seat.preferred = preferred
            if demand.only_preferred:
                seat.only_preferred = True
                seat.usable = [card for card in usable if card.id == preferred.card_id]
        return seats

    def move(self, seat: BoardSeat, card: BoardCard | None, slot: int | None = None) -> None:
        """Moves the seat without any check. A card of None takes it off the board."""
        self.journal.append((seat, seat.card, seat.slot, seat.counted))
        _put(seat, card, slot)

    def count(self, seat: BoardSeat, *, counted: bool) -> None:
        """Adds the seat to `counts`, or removes it.

        This is separate from `move`, because a seat that is off the board only while it looks for
        another card must still be counted.
        """
        if seat.counted != counted:
            self.journal.append((seat, seat.card, seat.slot, seat.counted))
            self._count(seat, counted)

    def drop(self, seats: Iterable[BoardSeat]) -> None:
        """Takes the seats off the board and out of the counts, as for a displaced booking."""
        for seat in seats:
            self.move(seat, None)
            self.count(seat, counted=False)

    def undo(self, mark: int) -> None:
        """Takes back every change made since the journal had the length `mark`."""
        before = {entry[0]: entry for entry in reversed(self.journal[mark:])}
        del self.journal[mark:]
        for seat, card, slot, counted in before.values():
            if seat.card is not card or seat.slot != slot:
                _put(seat, card, slot)
            if seat.counted != counted:
                self._count(seat, counted)

    def place_at(self, seats: SeatGroup, spots: Sequence[Spot | None]) -> bool:
        """Puts one desktop's seats on exactly these spots. If they do not fit, nothing changes."""
        mark = len(self.journal)
        for seat, spot in zip(seats, spots, strict=True):
            card = self.cards.get(spot.card_id) if spot else None
            allowed = (
                spot and card in seat.usable and (spot == seat.preferred or not seat.only_preferred)
            )
            if not (allowed and spot and card and seat.node in (None, card.node)) or (
                not card.takes(seat, spot.slot)
            ):
                self.undo(mark)
                return False
            self.move(seat, card, spot.slot)
        if seats[0].linked and nvlink.splits_group(_offers_under(seats), seats[0].profile):
            self.undo(mark)
            return False
        return True

    def place(self, seats: SeatGroup) -> bool:
        """Puts one desktop on free seats of one node. If there are too few, nothing changes."""
        if seats[0].preferred and self.place_at(seats, [seat.preferred for seat in seats]):
            return True
        mark, cards = len(self.journal), seats[0].usable
        while lead := _next_free_spot(seats[0], cards):
            self.move(seats[0], *lead)
            node = lead[0].node
            for seat in seats[1:]:
                if not (found := _next_free_spot(seat, [c for c in seat.usable if c.node is node])):
                    break
                self.move(seat, *found)
            else:
                return True
            self.undo(mark)
            cards = [card for card in cards if card.node is not node]
        return False

    def within_caps(self, seats: Sequence[BoardSeat]) -> bool:
        """Whether these seats stay within the seat caps. They must share one span, and must not be
        counted yet.
        """
        steps = slice(seats[0].first, seats[0].last)
        for profile in {seat.profile for seat in seats} & self.ledger.caps.keys():
            here, there = self.counts[profile][steps], self.elsewhere[profile][steps]
            asked = sum(seat.profile == profile for seat in seats)
            if max(map(sum, zip(here, there, strict=True))) + asked > self.ledger.caps[profile]:
                return False
        return True

    def _count(self, seat: BoardSeat, counted: bool) -> None:
        seat.counted = counted
        _add_to_counts(self.counts[seat.profile], seat, 1 if counted else -1)

    def _new_seats(
        self, key: int, profile: str, span: Span, usable: Sequence[BoardCard], count: int
    ) -> SeatGroup:
        first, last = self.steps(span)
        mask = (1 << last) - (1 << first)
        gap_mask = self.mask(span.widened(self._gap)) if self._gap else mask
        seats: list[BoardSeat] = []
        for _ in range(count):
            seats.append(seat := BoardSeat(key, profile, first, last, mask, gap_mask, usable))
            seat.desktop, seat.linked = seats, count > 1 and profile in self._linked_profiles
        self.desktops[key] = seats
        return seats

    def _cards_for(self, profile: str, card_ids: frozenset[int], seats: int) -> list[BoardCard]:
        # A desktop's number of GPUs matters only where NVLink joins cards.
        count = seats if profile in self._linked_profiles else 0
        if (cards := self._usable.get(key := (profile, card_ids, count))) is None:
            if count:
                card_ids = nvlink.usable_ids(self.ledger.cards, Demand(profile, card_ids, count))
            cards = self._usable[key] = [
                card
                for card in self.cards.values()
                if card.id in card_ids and card.offer.seats.get(profile)
            ]
        return cards


def keeping_groups_whole(seat: BoardSeat, cards: Sequence[BoardCard]) -> list[BoardCard]:
    """Returns the cards that a linked seat can take next, so that its desktop splits no group.

    A group that the desktop has begun to take must be finished first. After that, the desktop's
    remaining seats must be able to take whole groups among these cards.
    """
    taken = _offers_under(seat.desktop)
    others = [card for card in cards if card.offer not in taken]
    groups = [offer.nvlink_group for offer in taken]
    if begun := next((group for group in groups if groups.count(group) < len(group)), None):
        return [card for card in others if card.offer.nvlink_group == begun]
    remaining = len(seat.desktop) - len(taken)
    card_ids = nvlink.takeable([card.offer for card in others], seat.profile, remaining)
    return [card for card in others if card.id in card_ids]


def _offers_under(seats: SeatGroup) -> list[CardOffer]:
    return [seat.card.offer for seat in seats if seat.card]


def _next_free_spot(seat: BoardSeat, cards: Sequence[BoardCard]) -> BoardSpot | None:
    """Returns the best free spot from which the seat's desktop can go on without a split."""
    if seat.linked:
        free = [card for card in cards if not seat.mask & card.blocked[seat.profile]]
        cards = keeping_groups_whole(seat, free)
    return best_free_spot(seat, cards)


def best_free_spot(seat: BoardSeat, cards: Sequence[BoardCard]) -> BoardSpot | None:
    """Returns the best free spot for the seat on these cards, or None if there is none.

    The best spot keeps the most room for later requests. In order of importance, it uses the fewest
    steps at which its card was idle, blocks the fewest other placements, is on a card with few
    profiles, causes the fewest changes of profile, and is on the fullest card.
    """
    mask, profile = seat.mask, seat.profile
    free = [
        ((mask & ~card.busy).bit_count(), card)
        for card in cards
        if not mask & card.blocked[profile]
    ]
    best: BoardSpot | None = None
    best_rank: tuple[int, ...] = ()
    for idle_used, card in sorted(free, key=lambda entry: entry[0]):
        if best and idle_used > best_rank[0] and not card.pins:
            continue
        # Steps that are pinned to this profile cost nothing, since no other profile could use them.
        idle_used = (mask & ~card.busy & ~card.pins.get(profile, 0)).bit_count()
        slots_lost, slot = 0, None
        if seat.only_preferred:
            if not card.takes(seat, slot := card.slots_for(seat)[0]):
                continue
        elif (shape := card.offer.shape(profile)).starts:
            if not (starts := layouts.open_starts(card.shapes, shape, card.slots_taken(mask))):
                continue
            slots_lost, slot = starts[0]
        rank = (idle_used, slots_lost, len(card.offer.seats), *_tie_breakers(seat, card))
        if (best is None or rank < best_rank) and card.node.has_memory(seat):
            best, best_rank = (card, slot), rank
    return best


def _tie_breakers(seat: BoardSeat, card: BoardCard) -> tuple[int, int]:
    """Returns two tie-breakers, of which less is better: how many changes of profile the seat would
    have directly before and after it, and how empty the card is during the seat's span.
    """
    own, before = card.carrying(seat.profile), (1 << seat.first) - 1
    after = card.busy >> seat.last
    changes = ((card.busy & before).bit_length() != (own & before).bit_length()) + bool(
        after & -after & ~(own >> seat.last)
    )
    levels = card.levels.get((seat.profile, False), ())
    return changes, -sum((level & seat.mask).bit_count() for level in levels)


def _put(seat: BoardSeat, card: BoardCard | None, slot: int | None) -> None:
    if seat.card:
        seat.card.remove(seat)
        seat.card.node.charge(seat, -1)
    seat.card, seat.slot = card, slot
    if card:
        card.add([seat])
        card.node.charge(seat, 1)


def _add_all(totals: list[int], seats: Sequence[BoardSeat], amounts: Sequence[int]) -> None:
    """Adds each seat's amount to the totals of its steps, in a single pass over the steps."""
    changes = [0] * len(totals)
    for seat, amount in zip(seats, amounts, strict=True):
        changes[seat.first] += amount
        changes[seat.last] -= amount
    totals[:] = map(add, totals, accumulate(changes))


def _add_to_counts(counts: list[int], seat: BoardSeat, amount: int) -> None:
    for step in range(seat.first, seat.last):
        counts[step] += amount
