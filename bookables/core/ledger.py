"""The ledger: a snapshot of some cards and of the bookings on them, as plain values.

The services load a ledger from the database, and the planner decides from it alone. A `CardOffer`
says what one card can carry, a `Hold` is the seats that one booking has, and a `Demand` is what one
desktop asks for. The rules for a node's memory are here too.
"""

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
    """A span for which an admin has pinned a card to one profile."""

    span: Span
    # None means that the card is blocked for maintenance.
    profile: str | None


class Shape(NamedTuple):
    """How the seats of one profile lie on a card."""

    # A card needs the changeover gap to go from a profile of one kind to a profile of another.
    kind: str = "vgpu"
    # Where sizes mix, a seat covers `size` slots, begins at one of `starts`, and can share the card
    # with other profiles of its kind. If `starts` is empty, the card carries only this profile at a
    # time.
    size: int = 1
    starts: tuple[int, ...] = ()


EQUAL_SIZE = Shape()
# The kind of a profile that passes the whole card through.
PASSTHROUGH = "exclusive"


@dataclass(frozen=True, slots=True)
class CardOffer:
    """What one card can carry, and when."""

    id: int
    node_id: int
    # The number of seats of each enabled profile.
    seats: Mapping[str, int]
    pins: tuple[Pin, ...] = ()
    # Whether the card can be booked only inside its pins.
    planned_only: bool = False
    # The shape of each profile. A profile that is not listed has `EQUAL_SIZE`.
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    # The uids of the cards that NVLink joins into one group with this card, its own included. Some
    # of them may be missing from a ledger, because they are out of service.
    nvlink_group: frozenset[str] = frozenset()
    # These two are derived from the fields above. They are computed once, because one offer is used
    # on many boards.
    kinds: frozenset[str] = field(init=False, compare=False, repr=False)
    mixing_shapes: tuple[Shape, ...] = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        kinds = frozenset(self.shape(name).kind for name in (*self.seats, *self.shapes))
        mixing_shapes = {shape for name in self.seats if (shape := self.shape(name)).starts}
        object.__setattr__(self, "kinds", kinds)
        object.__setattr__(self, "mixing_shapes", tuple(sorted(mixing_shapes)))

    def shape(self, profile: str) -> Shape:
        return self.shapes.get(profile, EQUAL_SIZE)

    def group_for(self, profile: str) -> frozenset[str]:
        """Returns the NVLink group that this profile must take whole. It may be empty."""
        return self.nvlink_group if self.shape(profile).kind == PASSTHROUGH else frozenset()


class Spot(NamedTuple):
    """Where one seat is: its card and, where sizes mix, the first slot that it covers."""

    card_id: int
    slot: int | None = None


# Where all the seats of one desktop are.
Spots = tuple[Spot, ...]


def sorted_spots(spots: Sequence[Spot]) -> Spots:
    """Sorts spots by card and slot, so that two sets of spots can be compared."""
    return tuple(sorted(spots, key=lambda spot: (spot.card_id, spot.slot or 0)))


class Hold(NamedTuple):
    """The seats that one booking holds, which are all on one node."""

    # A newer booking has a higher id.
    booking_id: int
    profile: str
    span: Span
    node_id: int
    spots: Spots
    memory_mib: int = 0
    priority: int = 0
    # The ids of the cards that its desktop can use, and so to which it may be moved.
    usable: frozenset[int] = frozenset()
    # Whether it must stay where it is, because it has begun or directly follows a booking of its
    # desktop that has.
    fixed: bool = False
    # Whether its desktop has another booking directly before or after, on the same seats. The
    # desktop would have to restart if only one of the two moved.
    back_to_back: bool = False
    # These two say toward which limits it counts.
    desktop_id: int = 0
    rule_id: int = 0

    @property
    def card_ids(self) -> tuple[int, ...]:
        return tuple(spot.card_id for spot in self.spots)


@dataclass(frozen=True, slots=True)
class Ledger:
    """Some of the site's cards, with the bookings and limits that matter to them in one window."""

    cards: Sequence[CardOffer]
    # Every hold that overlaps the window. Those on other cards are included, because they count
    # toward the seat caps.
    holds: Sequence[Hold]
    # The memory that guests may have, in MiB by node id. A node that is not listed has no limit.
    memory: Mapping[int, int] = field(default_factory=dict)
    # The most seats in use at once, by profile. A profile that is not listed has no limit.
    caps: Mapping[str, int] = field(default_factory=dict)
    # The gap that a card needs between two profiles of different kinds.
    changeover: timedelta = timedelta()
    # The ledger knows nothing outside this window, so a hold that extends beyond it cannot be
    # moved.
    window: Span = ALWAYS

    @property
    def needs_gaps(self) -> bool:
        """Whether the changeover gap matters, which takes profiles of more than one kind."""
        return bool(self.changeover) and len({k for card in self.cards for k in card.kinds}) > 1

    def narrowed(self, window: Span) -> "Ledger":
        """Returns the part of the ledger that lies in a smaller window."""
        holds = [hold for hold in self.holds if hold.span.overlaps(window)]
        known = window.clipped(self.window)
        return Ledger(self.cards, holds, self.memory, self.caps, self.changeover, known)


@dataclass(frozen=True, slots=True)
class Demand:
    """The seats and the memory that one desktop needs."""

    profile: str
    # The cards that the desktop can use.
    card_ids: frozenset[int]
    seats: int = 1
    memory_mib: int = 0
    # These seats are tried first. They are those that the booking already has, or those of the
    # desktop's booking just before it.
    preferred: Spots = ()
    # Whether only the preferred seats will do, as for a running session.
    only_preferred: bool = False
