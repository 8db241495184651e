"""The board is the planner's working copy of a ledger, on which it tries seats on cards.

Every change to the board is written to a journal. A search notes the journal's length, which is
called a *mark*, tries something, and calls `undo(mark)` if that did not work. This module also has
the simplest way to seat a desktop: on free seats, with nothing moved. `cards` explains steps, masks
and slots.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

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
        gap = ledger.changeover
        kinds = {kind for card in ledger.cards for kind in card.kinds}
        # If all profiles are of one kind, no card ever changes its mode, and no gap is needed.
        self._gap = gap if len(kinds) > 1 else gap * 0
        every = {*spans, *(hold.span for hold in ledger.holds)}
        if self._gap:
            every |= {span.widened(gap) for span in every}
        every.update(pin.span for card in ledger.cards for pin in card.pins)
        moments = sorted({span.start for span in every} | {span.end for span in every} | {*cuts})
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
        """Puts each hold where the ledger has it, without checking that it fits there."""
        for hold in holds:
            for seat, spot in zip(self.seats_of(hold), hold.spots, strict=True):
                if card := self.cards.get(spot.card_id):
                    _put(seat, card, spot.slot)
                    self._count(seat, counted=True)
                    if seat.fixed:
                        self.fixed.append(seat)
                else:
                    _add_to_counts(self.elsewhere[seat.profile], seat, 1)
                    if node := self.nodes.get(hold.node_id):
                        node.charge(seat, 1)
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
        demand = Demand(hold.profile, hold.usable, len(hold.spots), hold.memory_mib, hold.spots)
        seats = self.seats_for(hold.booking_id, demand, hold.span)
        known = self.ledger.window.covers(hold.span.widened(self._gap) if self._gap else hold.span)
        fixed = hold.fixed or not known or any(s.card_id not in self.cards for s in hold.spots)
        for seat in seats:
            seat.fixed, seat.back_to_back = fixed, hold.back_to_back
        return seats

    def seats_for(self, key: int, demand: Demand, span: Span) -> SeatGroup:
        """Creates the seats that one desktop needs, off the board."""
        first, last = self.steps(span)
        mask = (1 << last) - (1 << first)
        gap_mask = self.mask(span.widened(self._gap)) if self._gap else mask
        usable = self._cards_for(demand)
        seats = [
            BoardSeat(key, demand.profile, first, last, mask, gap_mask, usable)
            for _ in range(demand.seats)
        ]
        seats[0].memory = demand.memory_mib
        linked = demand.profile in self._linked_profiles and demand.seats > 1
        for seat in seats:
            seat.desktop, seat.linked = seats, linked and not demand.only_preferred
        for seat, preferred in zip(seats, demand.preferred, strict=False):
            seat.preferred = preferred
            if demand.only_preferred:
                seat.only_preferred, seat.usable = (
                    True,
                    [c for c in usable if c.id == preferred.card_id],
                )
        self.desktops[key] = seats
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

    def _cards_for(self, demand: Demand) -> list[BoardCard]:
        profile, card_ids, count = demand.profile, demand.card_ids, 0
        if profile in self._linked_profiles:
            count = demand.seats
            if demand.only_preferred:
                card_ids = card_ids.intersection(spot.card_id for spot in demand.preferred)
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
    seat.card, seat.slot = card, slot
    if card:
        card.add(seat)


def _add_to_counts(counts: list[int], seat: BoardSeat, amount: int) -> None:
    for step in range(seat.first, seat.last):
        counts[step] += amount
