"""Seats and cards as the planner works on them. A set of time steps is a bit mask."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from bookables.core.ledger import CardOffer, Spot
from bookables.core.planner import layouts


@dataclass(eq=False, slots=True)
class Seat:
    # Its booking's id. A request's desktops count down from -1.
    key: int
    profile: str
    # It covers the steps from `first` up to `last`. `halo` adds the changeover gap to `mask`.
    first: int
    last: int
    mask: int
    halo: int
    usable: Sequence["Card"]
    # Only a desktop's first seat carries its memory.
    memory: int = 0
    fixed: bool = False
    tied: bool = False
    # Where it is, or would like to be, before anything is moved.
    home: Spot | None = None
    only_home: bool = False
    # All the seats of its desktop, itself included.
    desktop: Sequence["Seat"] = ()
    card: "Card | None" = None
    slot: int | None = None
    counted: bool = False

    @property
    def spot(self) -> Spot:
        assert self.card is not None
        return Spot(self.card.id, self.slot)

    @property
    def node(self) -> "Node | None":
        """The node to which its desktop's other seats bind it."""
        return next((other.card.node for other in self.desktop if other.card), None)


@dataclass(eq=False, slots=True)
class Node:
    budget: int | None
    # Guest memory by step. Kept only where there is a budget.
    used: list[int]
    cards: list["Card"] = field(default_factory=list)

    def has_memory(self, seat: Seat) -> bool:
        if self.budget is None or not seat.memory:
            return True
        return max(self.used[seat.first : seat.last]) + seat.memory <= self.budget

    def charge(self, seat: Seat, sign: int) -> None:
        if self.budget is not None and seat.memory:
            steps, amount = slice(seat.first, seat.last), sign * seat.memory
            self.used[steps] = [level + amount for level in self.used[steps]]


def _raise(levels: list[int], mask: int) -> None:
    """`levels[n]` is the steps at which more than n are present."""
    for height, level in enumerate(levels):
        levels[height] = level | mask
        if not (mask := mask & level):
            return
    levels.append(mask)


def _lower(levels: list[int], mask: int) -> None:
    for height in range(len(levels) - 1, -1, -1):
        if top := levels[height] & mask:
            levels[height] ^= top
            if not (mask := mask ^ top):
                break
    while levels and not levels[-1]:
        levels.pop()


class _Memo(dict[str, int]):
    def __init__(self, compute: Callable[[str], int]) -> None:
        self.compute = compute

    def __missing__(self, profile: str) -> int:
        found = self[profile] = self.compute(profile)
        return found


class Card:
    def __init__(self, offer: CardOffer, node: Node, pins: dict[str | None, int], *, gaps: bool):
        self.id, self.offer, self.node, self.pins = offer.id, offer, node, pins
        self.shapes = offer.mixing
        self.gaps = gaps and len(offer.kinds) > 1
        self.seats: dict[Seat, None] = {}
        self.busy = 0
        # By profile, and by whether the seats have slots.
        self.levels: dict[tuple[str, bool], list[int]] = defaultdict(list)
        self._halos: dict[str, list[int]] = defaultdict(list)
        self._slots: dict[int, int] = defaultdict(int)
        # By profile: the steps that the plans forbid, and those with no room for any reason.
        self.closed = _Memo(self._closed)
        self.blocked = _Memo(self._blocked)

    def add(self, seat: Seat) -> None:
        self.seats[seat] = None
        self._change(seat, _raise)

    def remove(self, seat: Seat) -> None:
        del self.seats[seat]
        self._change(seat, _lower)

    def carrying(self, profile: str) -> int:
        levels = self.levels.get((profile, bool(self.offer.shape(profile).starts)))
        return levels[0] if levels else 0

    def slots_taken(self, mask: int) -> int:
        return sum(1 << slot for slot, steps in self._slots.items() if steps & mask)

    def slots_for(self, seat: Seat) -> Sequence[int | None]:
        if seat.only_home and seat.home:
            return (seat.home.slot,)
        return self.offer.shape(seat.profile).starts or (None,)

    def takes(self, seat: Seat, slot: int | None) -> bool:
        shape = self.offer.shape(seat.profile)
        if slot not in (shape.starts or (None,)) or seat.mask & self.blocked[seat.profile]:
            return False
        clear = slot is None or not self.slots_taken(seat.mask) & layouts.covered(slot, shape.size)
        return clear and self.node.has_memory(seat)

    def clash(self, seat: Seat, slot: int | None, other: Seat) -> bool:
        """Whether `other`, which is on this card, rules out that slot all by itself."""
        mine, theirs = self.offer.shape(seat.profile), self.offer.shape(other.profile)
        if mine.kind != theirs.kind:
            return bool(seat.halo & other.mask)
        if not seat.mask & other.mask:
            return False
        if slot is None or other.slot is None:
            return slot != other.slot or seat.profile != other.profile
        return slot < other.slot + theirs.size and other.slot < slot + mine.size

    def _change(self, seat: Seat, change: Callable[[list[int], int], None]) -> None:
        change(self.levels[seat.profile, seat.slot is not None], seat.mask)
        if self.gaps:
            change(self._halos[self.offer.shape(seat.profile).kind], seat.halo)
        if seat.slot is not None:
            for slot in range(seat.slot, seat.slot + self.offer.shape(seat.profile).size):
                self._slots[slot] ^= seat.mask
        busy = 0
        for levels in self.levels.values():
            if levels:
                busy |= levels[0]
        self.busy = busy
        self.blocked.clear()
        self.node.charge(seat, 1 if change is _raise else -1)

    def _closed(self, profile: str) -> int:
        if not self.offer.seats.get(profile):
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
                if len(levels) >= most > 0:
                    blocked |= levels[most - 1]
            elif not (placed and mixes and self.offer.shape(other).kind == shape.kind):
                blocked |= levels[0]
        for kind, levels in self._halos.items():
            if levels and kind != shape.kind:
                blocked |= levels[0]
        return blocked
