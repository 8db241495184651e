"""A card's status: what can be wrong with it, and whether a change to it is queued.

Each problem is tested, and put into words, in one place here. A card can have several at once.
`obstacles`, `health`, `lasting_reason` and `temporary_reason` serve different pages, and differ
only in which problems they report and in which order.
"""

from collections.abc import Collection, Sequence
from datetime import datetime
from enum import StrEnum

from sqlalchemy import bindparam, func, select

from bookables import clock
from bookables.core.devices import resource_type_of
from bookables.core.i18n import ENGLISH, N_, _, in_language, translate
from bookables.core.lifecycle import BookingState
from bookables.core.node_status import ReadingStatus
from bookables.core.spans import MINUTE
from bookables.db import db, fetch_rows
from bookables.models.bookings import Booking, GpuSession, Seat
from bookables.models.devices import QUARANTINED, GpuDevice
from bookables.models.hardware import Card
from bookables.models.plans import Plan
from bookables.services.hardware import freshness
from hypervisor.model import Mode

_QUEUED = select(Card.id).where(Card.queued_at.is_not(None))
_QUARANTINED = (
    select(GpuDevice.id)
    .where(GpuDevice.card_id == bindparam("id"), QUARANTINED)
    .order_by(GpuDevice.id)
)
_WITH_QUARANTINED = select(GpuDevice.card_id).where(
    GpuDevice.card_id.in_(bindparam("ids")), QUARANTINED
)
_NO_PROFILE_OF_MODE: dict[str, str] = {
    Mode.TIME_SLICING: N_("No profile of its mode, time slicing, is enabled on it."),
    Mode.MEMORY_SLICING: N_("No profile of its mode, memory slicing, is enabled on it."),
    Mode.MIG: N_("No profile of its mode, mig, is enabled on it."),
    Mode.EXCLUSIVE: N_("No profile of its mode, exclusive, is enabled on it."),
}


class Health(StrEnum):
    """A card's status in one word, as the devices table and the API show it."""

    HEALTHY = "healthy"
    FAULTY = "faulty"
    CORDONED = "cordoned"
    UNSCHEDULABLE = "unschedulable"
    UNKNOWN = "unknown"
    MISSING = "missing"
    REMOVED = "removed"
    NOT_FOR_VMS = "not_for_vms"


def obstacles(cards: Collection[Card]) -> dict[Card, str | None]:
    """Returns why each card is out of service, or None if it is in service.

    The answer is in English. It is stored as `Card.obstacle`, which is what placement reads.
    """
    stuck = {key for (key,) in fetch_rows(_WITH_QUARANTINED, ids=[card.id for card in cards])}
    with in_language(ENGLISH):
        return {
            card: _unreadable(card)
            or (_quarantined(card) if card.id in stuck else None)
            or _blocked(card)
            or _faulty(card)
            or _built_in(card)
            or _cordoned(card)
            or card.ailment
            for card in cards
        }


def health(card: Card) -> Health:
    problems = (
        (_faulty(card), Health.FAULTY),
        (_removed(card), Health.REMOVED),
        (_missing(card), Health.MISSING),
        (_built_in(card), Health.NOT_FOR_VMS),
        (_cordoned(card), Health.CORDONED),
        (_unreachable(card) or _unreadable(card), Health.UNKNOWN),
        (card.obstacle or _drained(card), Health.UNSCHEDULABLE),
    )
    return next((word for problem, word in problems if problem), Health.HEALTHY)


def lasting_reason(card: Card, *, has_profile: bool) -> str | None:
    """Returns what about the card or its node keeps out all bookings, now and later, or None."""
    fleet = card.node.fleet
    if not card.usable:
        return (
            _removed(card)
            or _missing(card)
            or translate(card.obstacle or "")
            or _("Out of service.")
        )
    if drained := _drained(card):
        return drained
    if not fleet.capabilities:
        return _("Its fleet, %(fleet)s, allows no purpose.", fleet=fleet.name)
    if not has_profile and card.chosen_mode:
        return translate(_NO_PROFILE_OF_MODE[card.chosen_mode])
    return None if has_profile else _("No profile is enabled on it.")


def temporary_reason(
    card: Card, inventory: ReadingStatus, current_plans: Sequence[Plan]
) -> str | None:
    """Returns why nothing can start on the card now, though it may be booked for later."""
    if unreachable := _unreachable(card):
        return unreachable
    if inventory is ReadingStatus.STALE:
        return _("Its node's inventory is stale, so it takes no start now.")
    if not freshness.is_current(inventory):
        return _("Its node's inventory is unknown, so it takes no start now.")
    if block := next((plan for plan in current_plans if plan.profile is None), None):
        return f"{_('Blocked for maintenance.')} {translate(block.note)}".strip()
    if card.planned_only and not current_plans:
        return _("Planned only, and no plan covers this time.")
    return None


def quarantined_devices(card: Card) -> Sequence[GpuDevice]:
    return [db.session.get_one(GpuDevice, key) for (key,) in fetch_rows(_QUARANTINED, id=card.id)]


def _faulty(card: Card) -> str | None:
    return _("An admin has marked it faulty.") if card.faulty else None


def _removed(card: Card) -> str | None:
    return _("Removed by an admin.") if card.removed else None


def _missing(card: Card) -> str | None:
    return None if card.present else _("Its node no longer reports it.")


def _built_in(card: Card) -> str | None:
    if resource_type_of(card.model).is_built_in:
        return _("It shares its node's memory, and cannot be given to a desktop.")
    return None


def _cordoned(card: Card) -> str | None:
    return f"{_('Its node is cordoned.')} {card.node.cordon}" if card.node.cordon else None


def _drained(card: Card) -> str | None:
    return _("Its node is drained.") if card.node.drained else None


def _unreachable(card: Card) -> str | None:
    return _("Its node is not answering.") if card.node.error else None


def _unreadable(card: Card) -> str | None:
    return f"{_('Its state is unknown.')} {card.unreadable}" if card.unreadable else None


def _quarantined(card: Card) -> str | None:
    if stuck := quarantined_devices(card):
        return f"Quarantined: a {stuck[0].profile} will not let go. {stuck[0].quarantine}"
    return None


def _blocked(card: Card) -> str | None:
    if not (card.blocked_until or card.foreign_holders):
        return None
    held = f", held by {', '.join(card.foreign_holders)}" if card.foreign_holders else ""
    profiles = ", ".join(sorted(set(card.foreign_devices)))
    return f"Blocked by {profiles} that Bookables did not make{held}."


def queued_changes() -> dict[int, datetime]:
    """Returns the cards whose change of mode or pool is queued, each with the time it takes effect.

    That is when the last session that began before the change was queued is due to end.
    """
    if not fetch_rows(_QUEUED):
        return {}
    query = (
        select(Card.id, func.max(Booking.ends_at))
        .select_from(Booking)
        .join(GpuSession)
        .join(Seat)
        .join(Card)
        .where(Booking.state == BookingState.ACTIVE, GpuSession.started_at <= Card.queued_at)
        .group_by(Card.id)
    )
    now = clock.now()
    return {key: end if end > now else now + MINUTE for key, end in db.session.execute(query)}
