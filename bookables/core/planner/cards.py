"""The planner's own seats, cards and nodes, which are quick to change and to query.

These terms are used throughout the planner:

- A *step* is the stretch of time between two neighbouring moments at which something starts or
  ends. Steps are numbered from 0, and differ in length.
- A *mask* is a set of steps, stored as an integer in which bit n stands for step n. Two seats
  overlap in time if `a.mask & b.mask` is not 0.
- *Levels* count seats over time, as a list of masks: `levels[n]` has the steps at which more than n
  seats are present. So `levels[0]` is when there is any seat, and a card with 12 seats is full at
  `levels[11]`.
- A *slot* is a position on a card where sizes mix; see `layouts`. On an equal-size card, a seat's
  slot is None.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from bookables.core.ledger import CardOffer, Spot
from bookables.core.planner import layouts


@dataclass(eq=False, slots=True)
class BoardSeat:
    """One GPU of a booking or of a request, and the card that it is on at present."""

    # The id of its booking. A request's desktops have none yet, and get -1, -2 and so on.
    key: int
    profile: str
    # The seat covers the steps from `first` up to, but not including, `last`.
    first: int
    last: int
    mask: int
    # The same as `mask`, widened on both sides by the changeover gap.
    gap_mask: int
    # The cards that offer its profile and that its desktop can use.
    usable: Sequence["BoardCard"]
    # The guest's memory in MiB. Only a desktop's first seat has it, so that it is counted once.
    memory: int = 0
    # A fixed seat may not be moved.
    fixed: bool = False
    # Whether its desktop has another booking directly before or after, on the same seats.
    back_to_back: bool = False
    # The spot to try first. For an existing booking, that is where it was before the search.
    preferred: Spot | None = None
    # Whether no other spot will do, as for a running session.
    only_preferred: bool = False
    # Whether the choice of its card depends on its desktop's other seats, because the desktop has
    # several and could take cards that NVLink joins.
    linked: bool = False
    # All the seats of its desktop, itself included.
    desktop: Sequence["BoardSeat"] = ()
    # Where the seat is now. The card is None while the seat is off the board.
    card: "BoardCard | None" = None
    slot: int | None = None
    # Whether the seat is included in `Board.counts`.
    counted: bool = False

    @property
    def spot(self) -> Spot:
        assert self.card is not None
        return Spot(self.card.id, self.slot)

    @property
    def node(self) -> "BoardNode | None":
        """The node on which its desktop already has a seat, if any. The others must go there."""
        return next((other.card.node for other in self.desktop if other.card), None)


# All the seats of one desktop for one span. They are placed together, on one node.
SeatGroup = Sequence[BoardSeat]


@dataclass(eq=False, slots=True)
class BoardNode:
    """A node's cards, and how much of its memory is booked at each step."""

    # The memory that guests may have, in MiB. None means no limit.
    budget: int | None
    # The memory booked at each step. It is kept up to date only if there is a budget.
    used: list[int]
    cards: list["BoardCard"] = field(default_factory=list)

    def has_memory(self, seat: BoardSeat) -> bool:
        if self.budget is None or not seat.memory:
            return True
        return max(self.used[seat.first : seat.last]) + seat.memory <= self.budget

    def charge(self, seat: BoardSeat, sign: int) -> None:
        """Adds the seat's memory to what is booked if `sign` is 1, or takes it away if it is -1."""
        if self.budget is not None and seat.memory:
            steps, amount = slice(seat.first, seat.last), sign * seat.memory
            self.used[steps] = [level + amount for level in self.used[steps]]


def _increment(levels: list[int], mask: int) -> None:
    """Counts one more seat at each step of `mask`."""
    for height, level in enumerate(levels):
        levels[height] = level | mask
        if not (mask := mask & level):
            return
    levels.append(mask)


def _decrement(levels: list[int], mask: int) -> None:
    """Counts one seat fewer at each step of `mask`."""
    for height in range(len(levels) - 1, -1, -1):
        if top := levels[height] & mask:
            levels[height] ^= top
            if not (mask := mask ^ top):
                break
    while levels and not levels[-1]:
        levels.pop()


class _MaskCache(dict[str, int]):
    """A mask for each profile, which is computed when it is first asked for."""

    def __init__(self, compute: Callable[[str], int]) -> None:
        self.compute = compute

    def __missing__(self, profile: str) -> int:
        found = self[profile] = self.compute(profile)
        return found


class BoardCard:
    """A card with the seats that are on it now, and the steps at which it has room for more."""

    def __init__(
        self, offer: CardOffer, node: BoardNode, pins: dict[str | None, int], *, gaps: bool
    ):
        """`pins` has the mask of the pinned plans for each profile, with maintenance under None."""
        self.id, self.offer, self.node, self.pins = offer.id, offer, node, pins
        self.shapes = offer.mixing_shapes
        # Whether this card can need a changeover gap between two seats.
        self.gaps = gaps and len(offer.kinds) > 1
        # A dict serves as an ordered set, so that every run visits the seats in the same order.
        self.seats: dict[BoardSeat, None] = {}
        # The steps at which the card has any seat.
        self.busy = 0
        # The levels of its seats, by profile and by whether the seats have slots.
        self.levels: dict[tuple[str, bool], list[int]] = defaultdict(list)
        # The levels of its seats with their changeover gaps, by `Shape.kind`.
        self._gap_levels: dict[str, list[int]] = defaultdict(list)
        # For each slot, the steps at which it is taken.
        self._slots: dict[int, int] = defaultdict(int)
        # For each profile, `closed` has the steps at which the card's plans forbid that profile.
        # `blocked` adds the steps at which other seats leave no room for it.
        self.closed = _MaskCache(self._closed)
        self.blocked = _MaskCache(self._blocked)

    def add(self, seats: Iterable[BoardSeat]) -> None:
        """Adds seats that know their slots. The caller books their memory on the node."""
        for seat in seats:
            self.seats[seat] = None
            self._change(seat, _increment)
        self._refresh()

    def remove(self, seat: BoardSeat) -> None:
        del self.seats[seat]
        self._change(seat, _decrement)
        self._refresh()

    def carrying(self, profile: str) -> int:
        """Returns the steps at which the card has at least one seat of this profile."""
        levels = self.levels.get((profile, bool(self.offer.shape(profile).starts)))
        return levels[0] if levels else 0

    def slots_taken(self, mask: int) -> int:
        """Returns, as a bit mask, the slots that are taken at any of these steps."""
        return sum(1 << slot for slot, steps in self._slots.items() if steps & mask)

    def slots_for(self, seat: BoardSeat) -> Sequence[int | None]:
        """Returns the slots at which the seat could start, whether or not they are free."""
        if seat.only_preferred and seat.preferred:
            return (seat.preferred.slot,)
        return self.offer.shape(seat.profile).starts or (None,)

    def takes(self, seat: BoardSeat, slot: int | None) -> bool:
        """Whether the seat fits at that slot with nothing moved. Node memory is checked too."""
        shape = self.offer.shape(seat.profile)
        if slot not in (shape.starts or (None,)) or seat.mask & self.blocked[seat.profile]:
            return False
        clear = slot is None or not self.slots_taken(seat.mask) & layouts.covered(slot, shape.size)
        return clear and self.node.has_memory(seat)

    def clash(self, seat: BoardSeat, slot: int | None, other: BoardSeat) -> bool:
        """Whether `other`, a seat on this card, is enough by itself to rule out that slot."""
        mine, theirs = self.offer.shape(seat.profile), self.offer.shape(other.profile)
        if mine.kind != theirs.kind:
            return bool(seat.gap_mask & other.mask)
        if not seat.mask & other.mask:
            return False
        if slot is None or other.slot is None:
            return slot != other.slot or seat.profile != other.profile
        return slot < other.slot + theirs.size and other.slot < slot + mine.size

    def _change(self, seat: BoardSeat, change: Callable[[list[int], int], None]) -> None:
        """Counts a seat into the levels and slots, or out of them."""
        change(self.levels[seat.profile, seat.slot is not None], seat.mask)
        if self.gaps:
            change(self._gap_levels[self.offer.shape(seat.profile).kind], seat.gap_mask)
        if seat.slot is not None:
            for slot in range(seat.slot, seat.slot + self.offer.shape(seat.profile).size):
                self._slots[slot] ^= seat.mask

    def _refresh(self) -> None:
        """Brings up to date the masks that follow from the levels."""
        busy = 0
        for levels in self.levels.values():
            if levels:
                busy |= levels[0]
        self.busy = busy
        self.blocked.clear()

    def _closed(self, profile: str) -> int:
        if not self.offer.seats.get(profile):
            # In -1 every bit is set, so it stands for all steps.
            return -1
        closed = ~self.pins.get(profile, 0) if self.offer.planned_only else 0
        for pinned, steps in self.pins.items():
            if pinned != profile:
                closed |= steps
        return closed

    def _blocked(self, profile: str) -> int:
        blocked, shape = self.closed[profile], self.offer.shape(profile)
        mixes, most = bool(shape.starts), self.offer.seats.get(profile, 0)
        for (other, placed), levels in self.levels.items():
            if not levels:
                continue
            if other == profile and placed == mixes:
                # Seats of the same profile block only the steps at which the card is full.
                if len(levels) >= most > 0:
                    blocked |= levels[most - 1]
            # Another profile blocks the card, unless both have slots and are of one kind.
            elif not (placed and mixes and self.offer.shape(other).kind == shape.kind):
                blocked |= levels[0]
        for kind, levels in self._gap_levels.items():
            if levels and kind != shape.kind:
                blocked |= levels[0]
        return blocked
