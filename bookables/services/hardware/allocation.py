"""What the ledger has given out on each card now. None of it is live use."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from sqlalchemy import bindparam, select
from sqlalchemy.orm import joinedload, selectinload

from bookables.core.devices import ResourceType, type_of
from bookables.core.lifecycle import BookingState
from bookables.db import db, fetch_all
from bookables.models.bookings import Booking, Seat
from bookables.models.hardware import Card, CardProfile, Node, Resource
from bookables.services.hardware import card_modes, card_state

# A MIG card has seven compute slices in eight slots.
_SLICES = 7
_ACTIVE = Booking.state == BookingState.ACTIVE
_PARTS = (Booking.desktop, Booking.owner, Booking.resource, Booking.session, Booking.rule)
_SEATED = (
    select(Seat.card_id, Booking)
    .join(Booking)
    # The sum keeps the database from going through every seat that the cards have ever had.
    .where(_ACTIVE, (Seat.card_id + 0).in_(bindparam("ids")))
    .options(*map(joinedload, _PARTS), selectinload(Booking.devices))
    .order_by(Booking.id)
)
_CARRIED = select(CardProfile).where(
    CardProfile.card_id.in_(bindparam("ids")),
    CardProfile.profile.in_(select(Resource.profile).join(Booking).where(_ACTIVE)),
)


class Health(StrEnum):
    HEALTHY = "healthy"
    FAULTY = "faulty"
    CORDONED = "cordoned"
    UNSCHEDULABLE = "unschedulable"
    UNKNOWN = "unknown"
    MISSING = "missing"
    REMOVED = "removed"
    NOT_FOR_VMS = "not_for_vms"


@dataclass
class Tenancy:
    """One session on one card."""

    booking: Booking
    vram_mib: int = 0
    # Its share of the card's compute.
    percent: float = 0

    @property
    def releasing(self) -> bool:
        return not self.booking.is_open


@dataclass
class Allocation:
    card: Card
    tenants: list[Tenancy] = field(default_factory=list)
    queued: bool = False

    @property
    def type(self) -> ResourceType:
        return type_of(self.card.model)

    @property
    def vram_mib(self) -> int:
        return sum(tenant.vram_mib for tenant in self.tenants)

    @property
    def percent(self) -> float:
        return min(100, round(sum(tenant.percent for tenant in self.tenants), 1))

    @property
    def mode(self) -> str:
        chosen = self.card.former_mode if self.queued else self.card.chosen_mode
        return chosen or card_modes.AUTOMATIC

    @property
    def target_mode(self) -> str | None:
        target = self.card.chosen_mode or card_modes.AUTOMATIC
        return target if target != self.mode else None

    @property
    def pool(self) -> str | None:
        pool = self.card.former_pool if self.queued else self.card.pool
        return pool.name if pool else None

    @property
    def changes_pool(self) -> bool:
        return self.queued and self.card.pool is not self.card.former_pool

    @property
    def health(self) -> Health:
        card = self.card
        cases = [
            (card.faulty, Health.FAULTY),
            (card.removed, Health.REMOVED),
            (not card.present, Health.MISSING),
            (self.type.is_built_in, Health.NOT_FOR_VMS),
            (card.node.cordon, Health.CORDONED),
            (card.node.error or card.unreadable, Health.UNKNOWN),
            (card.obstacle, Health.UNSCHEDULABLE),
        ]
        return next((health for applies, health in cases if applies), Health.HEALTHY)


def allocations(
    node_ids: Sequence[int] | None = None, *, profiles: bool = True
) -> list[Allocation]:
    """`profiles` loads all of each card's, which are many."""
    nodes = joinedload(Card.node).joinedload(Node.fleet)
    query = select(Card).options(nodes, *map(joinedload, (Card.pool, Card.former_pool)))
    query = query.options(selectinload(Card.profiles)) if profiles else query
    query = query if node_ids is None else query.where(Card.node_id.in_(node_ids))
    return allocations_on(fetch_all(query.order_by(Card.node_id, Card.position)))


def allocations_on(cards: Sequence[Card]) -> list[Allocation]:
    queued = card_state.draining()
    found = {card.id: Allocation(card, queued=card.id in queued) for card in cards}
    seats: dict[tuple[int, Booking], int] = defaultdict(int)
    for card_id, booking in db.session.execute(_SEATED, {"ids": list(found)}):
        seats[card_id, booking] += 1
    in_use = list({card_id for card_id, _ in seats})
    rows = fetch_all(_CARRIED, ids=in_use) if in_use else ()
    carried = {(row.card_id, row.profile): row for row in rows}
    for (card_id, booking), count in seats.items():
        allocation, tenant = found[card_id], Tenancy(booking)
        if row := carried.get((card_id, booking.resource.profile)):
            tenant.vram_mib = count * (row.vram_mib or 0)
            tenant.percent = count * _compute_percent(allocation.card, row)
        allocation.tenants.append(tenant)
    return list(found.values())


def _compute_percent(card: Card, row: CardProfile) -> float:
    if row.mode == "mig" and (slices := row.profile.rpartition("-")[0][-1:]).isdecimal():
        return 100 * int(slices) / _SLICES
    if card.chosen_mode == "memory_slicing" and row.vram_mib and card.vram_mib:
        return min(100, 100 * row.vram_mib / card.vram_mib)
    return 100 / (row.seats or 1)
