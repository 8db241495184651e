"""A quick check that refuses a request before any search, by counting seats and cards.

It looks at each step by itself, and asks whether there are enough cards for all the seats at that
step. That is optimistic, because it lets a seat change cards from one step to the next, which no
real seat can. So a request that fails the check fits in no arrangement, but one that passes may
still not fit.
"""

from collections import Counter
from collections.abc import Sequence
from math import ceil

from bookables.core.planner.board import Board
from bookables.core.planner.cards import BoardCard, BoardSeat

_ROUNDING = 1e-9


class CountCheck:
    """The check for one request, whose seats share a span and are not counted on the board.

    It reads the board's counts each time that it is asked, so a caller can drop bookings and ask
    again.
    """

    def __init__(self, board: Board, seats: Sequence[BoardSeat]) -> None:
        self.board, self.seats = board, seats
        self.asked = Counter(seat.profile for seat in seats)
        self.steps = range(seats[0].first, seats[0].last)
        mask = seats[0].mask
        lists = {id(seat.usable): seat.usable for seat in seats}
        # The cards that the request can use.
        self.wanted = {card for cards in lists.values() for card in cards}
        # A fixed seat on an equal-size card commits that card to its profile.
        self.begun = [s for s in board.fixed if s.mask & mask and s.card and s.slot is None]
        committed = {seat.card for seat in self.begun}
        # What a card offers varies from step to step only if it has pins or such a seat.
        self.varying = [c for c in board.cards.values() if c.pins or c in committed]
        self.steady = [c for c in board.cards.values() if not (c.pins or c in committed)]
        self._supply: dict[tuple[tuple[str, ...], ...], _Supply] = {}
        self._by_step = [self._supply_at(step) for step in self.steps]

    def allows(self) -> bool:
        """Whether the request is within the seat caps, and there are enough cards at every step."""
        return self.board.within_caps(self.seats) and all(map(self.allows_at, self.steps))

    def allows_during(self, seat: BoardSeat) -> bool:
        """Checks only the steps of one seat. That is enough if the check passed before this seat
        was counted.
        """
        steps = range(max(seat.first, self.steps.start), min(seat.last, self.steps.stop))
        return self.board.within_caps(self.seats) and all(map(self.allows_at, steps))

    def allows_at(self, step: int) -> bool:
        """Whether the cards that all profiles need at this step are no more than there are."""
        supply = self._by_step[step - self.steps.start]
        needed = 0.0
        for profile in {*self.board.counts, *self.asked}:
            asked = self.asked[profile]
            held = self.board.counts[profile][step] - supply.outside[profile]
            left = max(0, held) + asked - supply.committed[profile]
            if left <= 0:
                continue
            if share := supply.shares.get(profile):
                needed += left * share
            elif most := supply.most.get(profile):
                needed += ceil(left / most)
            elif asked:
                return False
        return needed <= supply.cards + _ROUNDING

    def has_memory(self) -> bool:
        """Whether the nodes, taken together, have enough memory for the request at every step."""
        nodes = self.board.nodes.values()
        budgets = [node.budget for node in nodes if node.budget is not None]
        asked = sum(seat.memory for seat in self.seats)
        if not asked or len(budgets) < len(nodes):
            return True
        if max(seat.memory for seat in self.seats) > max(budgets, default=0):
            return False
        # A node that is over its budget counts as having none free, and not as less than none.
        return all(
            sum(max(0, (node.budget or 0) - node.used[step]) for node in nodes) >= asked
            for step in self.steps
        )

    def _supply_at(self, step: int) -> "_Supply":
        carried = {seat.card: seat.profile for seat in self.begun if seat.mask >> step & 1}
        offered = tuple(
            (carried[card],)
            if card in carried
            else tuple(p for p in card.offer.seats if not card.closed[p] >> step & 1)
            for card in self.varying
        )
        if offered not in self._supply:
            supply = self._supply[offered] = _Supply()
            for card in self.steady:
                profiles = () if card.offer.planned_only else tuple(card.offer.seats)
                supply.add(card, profiles, wanted=card in self.wanted)
            for card, profiles in zip(self.varying, offered, strict=True):
                supply.add(card, profiles, wanted=card in self.wanted)
        return self._supply[offered]


class _Supply:
    """What the cards offer at one step. Where they differ, each is taken to be like the best."""

    def __init__(self) -> None:
        # Seats by profile. `outside` has those on cards that the request cannot use, and
        # `committed` those on cards that can carry only one profile at this step.
        self.outside: Counter[str] = Counter()
        self.committed: Counter[str] = Counter()
        # The other cards can carry any of several profiles. `cards` is their number, and `most` has
        # the most seats of each profile on one of them. Where sizes mix, `shares` has the smallest
        # fraction of a card that one seat takes.
        self.cards = 0
        self.most: dict[str, int] = {}
        self.shares: dict[str, float] = {}

    def add(self, card: BoardCard, profiles: Sequence[str], *, wanted: bool) -> None:
        seats = card.offer.seats
        if not wanted or len(profiles) == 1:
            for profile in profiles:
                (self.committed if wanted else self.outside)[profile] += seats.get(profile, 0)
            return
        self.cards += bool(profiles)
        for profile in profiles:
            if seats[profile] > self.most.get(profile, 0):
                self.most[profile] = seats[profile]
            if card.shapes and (shape := card.offer.shape(profile)).starts:
                slots = max(max(s.starts) + s.size for s in card.shapes if s.kind == shape.kind)
                self.shares[profile] = min(self.shares.get(profile, 1), shape.size / slots)
        for profile in self.shares.keys() & self.most.keys():
            self.shares[profile] = min(self.shares[profile], 1 / self.most[profile])
