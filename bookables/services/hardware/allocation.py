"""Lists the sessions on each card, and the share of it that each was given, not what it uses."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlalchemy import bindparam, select
from sqlalchemy.orm import joinedload, selectinload

from bookables.core.devices import ResourceType, resource_type_of
from bookables.core.lifecycle import BookingState
from bookables.db import db, fetch_all, without_index
from bookables.models.bookings import Booking, Seat
from bookables.models.hardware import Card, CardProfile, Node, Resource
from bookables.services.hardware import card_modes, card_state
from bookables.services.hardware.card_state import Health
from hypervisor.model import mig_slices

DRAINED = "drained"
_ACTIVE = Booking.state == BookingState.ACTIVE
_RELATED = (Booking.desktop, Booking.owner, Booking.resource, Booking.session, Booking.rule)
_ACTIVE_SEATS = (
    select(Seat.card_id, Booking)
    .join(Booking)
    # A search by card would go through every seat that the cards have ever had.
    .where(_ACTIVE, without_index(Seat.card_id).in_(bindparam("ids")))
    .options(*map(joinedload, _RELATED), selectinload(Booking.devices))
    .order_by(Booking.id)
)
_PROFILES_IN_USE = select(CardProfile).where(
    CardProfile.card_id.in_(bindparam("ids")),
    CardProfile.profile.in_(select(Resource.profile).join(Booking).where(_ACTIVE)),
)


@dataclass
class SessionShare:
    """One session's share of one card."""

    booking: Booking
    vram_mib: int = 0
    # This is the percentage of the card's compute that the session was given.
    percent: float = 0

    @property
    def releasing(self) -> bool:
        return not self.booking.is_open


@dataclass
class Allocation:
    """One card and the sessions on it."""

    card: Card
    tenants: list[SessionShare] = field(default_factory=list)
    # Whether a change of mode or pool is waiting for sessions on the card to end.
    queued: bool = False

    @property
    def type(self) -> ResourceType:
        return resource_type_of(self.card.model)

    @property
    def vram_mib(self) -> int:
        return sum(tenant.vram_mib for tenant in self.tenants)

    @property
    def percent(self) -> float:
        return min(100, round(sum(tenant.percent for tenant in self.tenants), 1))

    @property
    def mode(self) -> str:
        """The mode in force, which is the former one while a change is queued."""
        chosen = self.card.former_mode if self.queued else self.card.chosen_mode
        return chosen or card_modes.AUTOMATIC

    @property
    def target_mode(self) -> str | None:
        """The mode that a queued change will set, or None if the mode is not changing."""
        target = self.card.chosen_mode or card_modes.AUTOMATIC
        return target if target != self.mode else None

    @property
    def pool(self) -> str | None:
        """The name of the card's pool, which is the former one while a change is queued."""
        pool = self.card.former_pool if self.queued else self.card.pool
        return pool.name if pool else None

    @property
    def changes_pool(self) -> bool:
        return self.queued and self.card.pool is not self.card.former_pool

    @property
    def health(self) -> Health:
        return card_state.health(self.card)

    @property
    def shown_health(self) -> str:
        """The health as pages show it. They name a drained node, which the API has no word for."""
        health = self.health
        return DRAINED if health is Health.UNSCHEDULABLE and not self.card.obstacle else health


def allocations(
    node_ids: Sequence[int] | None = None, *, profiles: bool = True
) -> list[Allocation]:
    """Returns the allocation of each card on the given nodes, or on all nodes.

    With `profiles`, each card's profiles are loaded too, which is slow because they are many.
    """
    nodes = joinedload(Card.node).joinedload(Node.fleet)
    query = select(Card).options(nodes, *map(joinedload, (Card.pool, Card.former_pool)))
    query = query.options(selectinload(Card.profiles)) if profiles else query
    wanted = select(Node.id).filter_by(deleted_at=None) if node_ids is None else node_ids
    query = query.where(Card.node_id.in_(wanted))
    return allocations_on(fetch_all(query.order_by(Card.node_id, Card.position)))


def allocations_on(cards: Sequence[Card]) -> list[Allocation]:
    queued = card_state.queued_changes()
    found = {card.id: Allocation(card, queued=card.id in queued) for card in cards}
    seats: dict[tuple[int, Booking], int] = defaultdict(int)
    for card_id, booking in db.session.execute(_ACTIVE_SEATS, {"ids": list(found)}):
        seats[card_id, booking] += 1
    in_use = list({card_id for card_id, _ in seats})
    rows = fetch_all(_PROFILES_IN_USE, ids=in_use) if in_use else ()
    carried = {(row.card_id, row.profile): row for row in rows}
    for (card_id, booking), count in seats.items():
        allocation, tenant = found[card_id], SessionShare(booking)
        if row := carried.get((card_id, booking.resource.profile)):
            tenant.vram_mib = count * (row.vram_mib or 0)
            tenant.percent = count * compute_percent(allocation.card, row)
        allocation.tenants.append(tenant)
    return list(found.values())


def compute_percent(card: Card, row: CardProfile) -> float:
    """Returns the percentage of the card's compute that one seat of a profile gets."""
    if row.mode == "mig" and (slices := row.profile.rpartition("-")[0][-1:]).isdecimal():
        return 100 * int(slices) / mig_slices(card.model)
    if card.chosen_mode == "memory_slicing" and row.vram_mib and card.vram_mib:
        return min(100, 100 * row.vram_mib / card.vram_mib)
    return 100 / (row.seats or 1)
