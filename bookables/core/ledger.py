"""A snapshot of the cards, and of the seats held on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple

from bookables.core.spans import Span
from bookables.core.wallclock import EARLIEST, LATEST

USABLE_MEMORY_SHARE = 0.9
ALWAYS = Span(EARLIEST, LATEST)


# A node's memory is checked in two ways, which differ on purpose.
#
# `guest_memory_budget` decides whether a booking is accepted. It must hold at any future time,
# whichever cards are then in use. So it always sets aside the VRAM of the node's largest
# time-sliced card, and the planner counts every booked guest against it.
#
# `memory_at_launch` refuses nothing. It gives the figures with which the launch dialog explains
# why one card cannot take a desktop right now. So it counts only the guests that are running, and
# only the VRAM of that one card.


def guest_memory_budget(total_mib: int, host_reserve_mib: int, largest_vram_mib: int) -> int:
    """Returns how much memory a node can promise to guests, whose memory is pinned."""
    return max(0, int(total_mib * USABLE_MEMORY_SHARE) - host_reserve_mib - largest_vram_mib)


@dataclass(frozen=True, slots=True)
class NodeMemory:
    """A node's memory, as the launch dialog shows it for one desktop on one card."""

    total_mib: int
    used_mib: int
    required_mib: int

    @property
    def short_mib(self) -> float:
        """How much memory the node lacks, or 0 if it has enough."""
        return max(0, self.required_mib - (self.total_mib * USABLE_MEMORY_SHARE - self.used_mib))


def memory_at_launch(
    *,
    total_mib: int,
    host_reserve_mib: int,
    running_guests_mib: int,
    desktop_mib: int,
    card_vram_mib: int | None,
    time_sliced: bool,
) -> NodeMemory:
    """Returns what a node has, uses and would need if a desktop started now on one card.

    A time-sliced card's VRAM is also set aside in the node's memory, so it counts as required.
    """
    vram_mib = (card_vram_mib or 0) if time_sliced else 0
    return NodeMemory(total_mib, running_guests_mib + host_reserve_mib, desktop_mib + vram_mib)


@dataclass(frozen=True, slots=True)
class Pin:
    span: Span
    # None blocks the card.
    profile: str | None


class Shape(NamedTuple):
    """How a profile's seats lie on a card."""

    # Going from one kind to another takes the changeover gap.
    kind: str = "vgpu"
    # A seat covers `size` slots from one of `starts`, beside other profiles of its kind.
    # With no starts, the card carries this profile alone.
    size: int = 1
    starts: tuple[int, ...] = ()


EQUAL_SIZE = Shape()


@dataclass(frozen=True, slots=True)
class CardOffer:
    id: int
    node_id: int
    # Seats by enabled profile.
    seats: Mapping[str, int]
    pins: tuple[Pin, ...] = ()
    # Bookable only inside its pins.
    planned_only: bool = False
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    # Worked out once, since an offer is laid on many boards: its kinds, and its shapes that mix.
    kinds: frozenset[str] = field(init=False, compare=False, repr=False)
    mixing: tuple[Shape, ...] = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        kinds = frozenset(self.shape(name).kind for name in (*self.seats, *self.shapes))
        mixing = {shape for name in self.seats if (shape := self.shape(name)).starts}
        object.__setattr__(self, "kinds", kinds)
        object.__setattr__(self, "mixing", tuple(sorted(mixing)))

    def shape(self, profile: str) -> Shape:
        return self.shapes.get(profile, EQUAL_SIZE)


class Spot(NamedTuple):
    """Where one seat is."""

    card_id: int
    slot: int | None = None


Spots = tuple[Spot, ...]


def in_order(spots: Sequence[Spot]) -> Spots:
    return tuple(sorted(spots, key=lambda spot: (spot.card_id, spot.slot or 0)))


class Hold(NamedTuple):
    """One booking's seats, all on one node. Ids grow with age."""

    booking_id: int
    profile: str
    span: Span
    node_id: int
    spots: Spots
    memory_mib: int = 0
    priority: int = 0
    # The cards that its desktop can use.
    usable: frozenset[int] = frozenset()
    # Whether it must stay where it is: it has begun, or it takes over from one that has.
    fixed: bool = False
    # Back to back with another of its desktop, which would have to restart if one moved alone.
    tied: bool = False

    @property
    def card_ids(self) -> tuple[int, ...]:
        return tuple(spot.card_id for spot in self.spots)


@dataclass(frozen=True, slots=True)
class Ledger:
    cards: Sequence[CardOffer]
    # All of the site's that overlap the window, on other cards too, since caps count those.
    holds: Sequence[Hold]
    # Each node's budget for guests, and the most seats of each profile in use at once.
    # What they omit has no limit.
    memory: Mapping[int, int] = field(default_factory=dict)
    caps: Mapping[str, int] = field(default_factory=dict)
    changeover: timedelta = timedelta()
    # Nothing is known outside it, so a hold that reaches beyond it cannot be moved.
    window: Span = ALWAYS

    def narrowed(self, window: Span) -> "Ledger":
        holds = [hold for hold in self.holds if hold.span.overlaps(window)]
        known = window.clipped(self.window)
        return Ledger(self.cards, holds, self.memory, self.caps, self.changeover, known)


@dataclass(frozen=True, slots=True)
class Demand:
    """What one desktop needs."""

    profile: str
    # The cards that the desktop can use.
    card_ids: frozenset[int]
    seats: int = 1
    memory_mib: int = 0
    # Tried first: the seats that the booking, or the one just before it, already has.
    preferred: Spots = ()
    # Whether only the preferred seats will do, as for a running session.
    stays: bool = False
