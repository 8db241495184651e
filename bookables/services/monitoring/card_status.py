"""What each card is doing just now: held, idle, or unschedulable for a reason."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from sqlalchemy import select
from sqlalchemy.orm import joinedload, selectinload

from bookables import clock
from bookables.core.inventory import Status
from bookables.core.lifecycle import BookingState
from bookables.db import db, fetch_all
from bookables.models.bookings import Booking, Seat
from bookables.models.hardware import Card, CardProfile, Node
from bookables.models.plans import Plan
from bookables.services.hardware import freshness


class Use(StrEnum):
    HELD = "held"
    IDLE = "idle"
    UNSCHEDULABLE = "unschedulable"


@dataclass(frozen=True)
class CardUse:
    card: Card
    use: Use
    reason: str | None
    # Whether the reason also keeps out future bookings.
    lasting: bool
    # Whether its state is known at all.
    known: bool


def all_nodes() -> Sequence[Node]:
    loads = (selectinload(Node.cards), selectinload(Node.agent), joinedload(Node.fleet))
    return fetch_all(select(Node).options(*loads).order_by(Node.name))


def unread_nodes() -> list[Node]:
    """Those whose cards cannot even be listed."""
    return [n for n in all_nodes() if not n.cards and (n.read_at is None or n.cards_error)]


def of_every_card() -> list[CardUse]:
    now, nodes = clock.now(), all_nodes()
    begun = (Booking.state == BookingState.CONFIRMED) & (Booking.ends_at > now)
    holding = select(Booking.id).where(begun, Booking.starts_at <= now)
    running = select(Booking.id).where(Booking.state == BookingState.ACTIVE)
    held = set(fetch_all(select(Seat.card_id).where(Seat.booking_id.in_(holding.union(running)))))
    offering = select(CardProfile.card_id).where(CardProfile.enabled, CardProfile.seats > 0)
    bookable = set(fetch_all(offering))
    plans = _plans_at(now)
    found = []
    for node in nodes:
        status = freshness.status_of_node(node)
        for card in node.cards:
            lasting = _lasting_reason(card, card.id in bookable)
            reason = lasting or _passing_reason(card, status, plans[card.id])
            use = Use.UNSCHEDULABLE if reason else Use.HELD if card.id in held else Use.IDLE
            known = status in (Status.FRESH, Status.PARTIAL) and not card.unreadable
            found.append(CardUse(card, use, reason, lasting is not None, known))
    return found


def _plans_at(now: datetime) -> dict[int, list[Plan]]:
    plans = defaultdict(list)
    for plan in db.session.scalars(select(Plan).where(Plan.ends_at > now, Plan.starts_at <= now)):
        plans[plan.card_id].append(plan)
    return plans


def _lasting_reason(card: Card, has_profile: bool) -> str | None:
    fleet = card.node.fleet
    if card.removed:
        return "Removed by an admin."
    if not card.present:
        return "Its node no longer reports it."
    if not card.usable:
        return card.obstacle or "Out of service."
    if card.node.drained:
        return "Its node is drained."
    if not fleet.capabilities:
        return f"Its fleet, {fleet.name}, allows no purpose."
    if fleet.share_list and not fleet.share_list.entries:
        return f"Its fleet, {fleet.name}, is visible to nobody."
    return None if has_profile else "No profile is enabled on it."


def _passing_reason(card: Card, status: Status, plans: Sequence[Plan]) -> str | None:
    if card.node.error:
        return "Its node is not answering."
    if status in (Status.STALE, Status.UNKNOWN):
        return f"Its node's inventory is {status}, so it takes no start now."
    if block := next((plan for plan in plans if plan.profile is None), None):
        return f"Blocked for maintenance. {block.note}".strip()
    return (
        "Planned only, and no plan covers this time." if card.planned_only and not plans else None
    )
