"""A ledger in a form on which seats can be tried, moved and put back quickly."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from bookables.core.ledger import Demand, Hold, Ledger, Spot
from bookables.core.planner import layouts
from bookables.core.planner.cards import Card, Node, Seat
from bookables.core.spans import Span

Place = tuple[Card, int | None]


class Board:
    """Time is cut into steps at every moment that matters, so `spans` must name all that will
    be asked for. `load` puts the ledger's holds on it.
    """

    def __init__(self, ledger: Ledger, spans: Iterable[Span] = ()) -> None:
        self.ledger = ledger
        gap = ledger.changeover
        kinds = {kind for card in ledger.cards for kind in card.kinds}
        self._gap = gap if len(kinds) > 1 else gap * 0
        every = {*spans, *(hold.span for hold in ledger.holds)}
        if self._gap:
            every |= {span.widened(gap) for span in every}
        every.update(pin.span for card in ledger.cards for pin in card.pins)
        moments = sorted({span.start for span in every} | {span.end for span in every})
        self._step = {moment: step for step, moment in enumerate(moments)}
        self.moments = moments
        self.nodes = {
            node_id: Node(ledger.memory.get(node_id), [0] * len(moments))
            for node_id in dict.fromkeys(card.node_id for card in ledger.cards)
        }
        self.cards: dict[int, Card] = {}
        for offer in ledger.cards:
            pins: dict[str | None, int] = defaultdict(int)
            for pin in offer.pins:
                pins[pin.profile] |= self.mask(pin.span)
            node = self.nodes[offer.node_id]
            node.cards.append(card := Card(offer, node, dict(pins), gaps=bool(self._gap)))
            self.cards[offer.id] = card
        # By profile and step: the seats on these cards, and those on others.
        self.counts: dict[str, list[int]] = defaultdict(lambda: [0] * len(moments))
        self.elsewhere: dict[str, list[int]] = defaultdict(lambda: [0] * len(moments))
        self.desktops: dict[int, Sequence[Seat]] = {}
        self.fixed: list[Seat] = []
        self.journal: list[tuple[Seat, Card | None, int | None, bool]] = []
        self._usable: dict[tuple[str, frozenset[int]], list[Card]] = {}

    def load(self, holds: Iterable[Hold]) -> "Board":
        """Puts the holds where they are, legal or not."""
        for hold in holds:
            for seat, spot in zip(self.seats_of(hold), hold.spots, strict=True):
                if card := self.cards.get(spot.card_id):
                    _set(seat, card, spot.slot)
                    self._count(seat, counted=True)
                    if seat.fixed:
                        self.fixed.append(seat)
                else:
                    _add(self.elsewhere[seat.profile], seat, 1)
                    if node := self.nodes.get(hold.node_id):
                        node.charge(seat, 1)
        return self

    def mask(self, span: Span) -> int:
        return (1 << self._step[span.end]) - (1 << self._step[span.start])

    def seats_of(self, hold: Hold) -> Sequence[Seat]:
        demand = Demand(hold.profile, hold.usable, len(hold.spots), hold.memory_mib, hold.spots)
        seats = self.seats_for(hold.booking_id, demand, hold.span)
        known = self.ledger.window.covers(hold.span.widened(self._gap) if self._gap else hold.span)
        fixed = hold.fixed or not known or any(s.card_id not in self.cards for s in hold.spots)
        for seat in seats:
            seat.fixed, seat.tied = fixed, hold.tied
        return seats

    def seats_for(self, key: int, demand: Demand, span: Span) -> Sequence[Seat]:
        first, last = self._step[span.start], self._step[span.end]
        mask = (1 << last) - (1 << first)
        halo = self.mask(span.widened(self._gap)) if self._gap else mask
        usable = self._cards_for(demand.profile, demand.card_ids)
        seats = [
            Seat(key, demand.profile, first, last, mask, halo, usable) for _ in range(demand.seats)
        ]
        seats[0].memory = demand.memory_mib
        for seat in seats:
            seat.desktop = seats
        for seat, home in zip(seats, demand.preferred, strict=False):
            seat.home = home
            if demand.stays:
                seat.only_home, seat.usable = True, [c for c in usable if c.id == home.card_id]
        self.desktops[key] = seats
        return seats

    def move(self, seat: Seat, card: Card | None, slot: int | None = None) -> None:
        """A card of None lifts the seat off the board."""
        self.journal.append((seat, seat.card, seat.slot, seat.counted))
        _set(seat, card, slot)

    def count(self, seat: Seat, *, counted: bool) -> None:
        """Apart from `move`, because a seat that is lifted for a moment still counts."""
        if seat.counted != counted:
            self.journal.append((seat, seat.card, seat.slot, seat.counted))
            self._count(seat, counted)

    def drop(self, seats: Iterable[Seat]) -> None:
        for seat in seats:
            self.move(seat, None)
            self.count(seat, counted=False)

    def undo(self, mark: int) -> None:
        """Back to when the journal had that length."""
        before = {entry[0]: entry for entry in reversed(self.journal[mark:])}
        del self.journal[mark:]
        for seat, card, slot, counted in before.values():
            if seat.card is not card or seat.slot != slot:
                _set(seat, card, slot)
            if seat.counted != counted:
                self._count(seat, counted)

    def place_at(self, seats: Sequence[Seat], spots: Sequence[Spot | None]) -> bool:
        """Puts one desktop's seats exactly there if that is legal, and else changes nothing."""
        mark = len(self.journal)
        for seat, spot in zip(seats, spots, strict=True):
            card = self.cards.get(spot.card_id) if spot else None
            allowed = spot and card in seat.usable and (spot == seat.home or not seat.only_home)
            if not (allowed and spot and card and seat.node in (None, card.node)) or (
                not card.takes(seat, spot.slot)
            ):
                self.undo(mark)
                return False
            self.move(seat, card, spot.slot)
        return True

    def place(self, seats: Sequence[Seat]) -> bool:
        """Puts one desktop's seats on free ones, on one node, or changes nothing."""
        if seats[0].home and self.place_at(seats, [seat.home for seat in seats]):
            return True
        mark, cards = len(self.journal), seats[0].usable
        while lead := best_place(seats[0], cards):
            self.move(seats[0], *lead)
            node = lead[0].node
            for seat in seats[1:]:
                if not (found := best_place(seat, [c for c in seat.usable if c.node is node])):
                    break
                self.move(seat, *found)
            else:
                return True
            self.undo(mark)
            cards = [card for card in cards if card.node is not node]
        return False

    def within_caps(self, seats: Sequence[Seat]) -> bool:
        """For seats that are not yet counted, and that share one span."""
        steps = slice(seats[0].first, seats[0].last)
        for profile in {seat.profile for seat in seats} & self.ledger.caps.keys():
            here, there = self.counts[profile][steps], self.elsewhere[profile][steps]
            asked = sum(seat.profile == profile for seat in seats)
            if max(map(sum, zip(here, there, strict=True))) + asked > self.ledger.caps[profile]:
                return False
        return True

    def _count(self, seat: Seat, counted: bool) -> None:
        seat.counted = counted
        _add(self.counts[seat.profile], seat, 1 if counted else -1)

    def _cards_for(self, profile: str, card_ids: frozenset[int]) -> list[Card]:
        if (cards := self._usable.get((profile, card_ids))) is None:
            cards = self._usable[profile, card_ids] = [
                card
                for card in self.cards.values()
                if card.id in card_ids and card.offer.seats.get(profile)
            ]
        return cards


def best_place(seat: Seat, cards: Sequence[Card]) -> Place | None:
    """The free seat that takes the least new card time, and then spoils the least."""
    mask, profile = seat.mask, seat.profile
    free = [
        ((mask & ~card.busy).bit_count(), card)
        for card in cards
        if not mask & card.blocked[profile]
    ]
    best: Place | None = None
    best_rank: tuple[int, ...] = ()
    for opened, card in sorted(free, key=lambda entry: entry[0]):
        if best and opened > best_rank[0] and not card.pins:
            continue
        # Time that is pinned to this profile is of no use to any other.
        opened = (mask & ~card.busy & ~card.pins.get(profile, 0)).bit_count()
        harm, slot = 0, None
        if seat.only_home:
            if not card.takes(seat, slot := card.slots_for(seat)[0]):
                continue
        elif (shape := card.offer.shape(profile)).starts:
            if not (starts := layouts.open_starts(card.shapes, shape, card.slots_taken(mask))):
                continue
            harm, slot = starts[0]
        rank = (opened, harm, len(card.offer.seats), *_fit(seat, card))
        if (best is None or rank < best_rank) and card.node.has_memory(seat):
            best, best_rank = (card, slot), rank
    return best


def _fit(seat: Seat, card: Card) -> tuple[int, int]:
    """The changes of profile beside the seat, and how empty the card is during it."""
    own, before = card.carrying(seat.profile), (1 << seat.first) - 1
    after = card.busy >> seat.last
    changes = ((card.busy & before).bit_length() != (own & before).bit_length()) + bool(
        after & -after & ~(own >> seat.last)
    )
    levels = card.levels.get((seat.profile, False), ())
    return changes, -sum((level & seat.mask).bit_count() for level in levels)


def _set(seat: Seat, card: Card | None, slot: int | None) -> None:
    if seat.card:
        seat.card.remove(seat)
    seat.card, seat.slot = card, slot
    if card:
        card.add(seat)


def _add(counts: list[int], seat: Seat, amount: int) -> None:
    for step in range(seat.first, seat.last):
        counts[step] += amount
