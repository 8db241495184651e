"""Why a card is out of placement: unknown, quarantined, blocked or unwell. Call inside `writing`.

An obstacle cancels nothing. Bookings move if they can, and otherwise wait for it to clear.
"""

from collections.abc import Collection, Sequence
from datetime import timedelta

from sqlalchemy import bindparam, select

from bookables import clock
from bookables.core.lifecycle import BookingState
from bookables.db import db, fetch_rows
from bookables.models.bookings import Booking, Seat
from bookables.models.devices import QUARANTINED, DeviceState, GpuDevice
from bookables.models.hardware import Card
from bookables.services.base import events, task_schedule
from bookables.services.bookings import transitions
from bookables.services.hardware import card_state

# Most obstacles clear soon, so later bookings stay until their time comes near.
AT_FIRST = timedelta(hours=24)
MEANWHILE = timedelta(minutes=10)
_HELD = (
    select(GpuDevice.id)
    .where(GpuDevice.card_id == bindparam("id"), QUARANTINED)
    .order_by(GpuDevice.id)
)


def review(cards: Collection[Card]) -> None:
    """Sets each card's obstacle, tells the admins of a new one, and moves bookings off it."""
    fresh = []
    for card in cards:
        before = card.obstacle
        events.assign(card, {"obstacle": _obstacle(card)})
        if card.obstacle and not before:
            events.notify_admins("card_trouble", f"{_name(card)}: {card.obstacle}")
            fresh.append(card)
        elif before and not card.obstacle:
            events.log(None, f"{_name(card)} is in service again")
    db.session.flush()
    for card in cards:
        if card.obstacle or not card.present:
            _move_off(card, AT_FIRST if card in fresh else MEANWHILE)


def block(card: Card, booking: Booking) -> None:
    """Someone else's devices keep the booking off the card. They are never removed."""
    if card.blocked_until is None or card.blocked_until < booking.ends_at:
        card.blocked_until = booking.ends_at
        review([card])


def quarantine(device: GpuDevice, cause: str) -> None:
    """Frees its booking of a device that will not go. The sweep keeps trying."""
    device.state, device.quarantine = DeviceState.REMOVED, cause
    task_schedule.sweep_soon(device.card)
    review([device.card])


def quarantined_on(card: Card) -> Sequence[GpuDevice]:
    return [db.session.get_one(GpuDevice, key) for (key,) in fetch_rows(_HELD, id=card.id)]


def _obstacle(card: Card) -> str | None:
    if card.blocked_until and (not card.foreign_devices or card.blocked_until <= clock.now()):
        card.blocked_until = None
    if card.unreadable:
        return f"Its state is unknown. {card.unreadable}"
    if stuck := quarantined_on(card):
        return f"Quarantined: a {stuck[0].profile} will not let go. {stuck[0].quarantine}"
    if card.blocked_until or card.foreign_holders:
        held = f", held by {', '.join(card.foreign_holders)}" if card.foreign_holders else ""
        profiles = ", ".join(sorted(set(card.foreign_devices)))
        return f"Blocked by {profiles} that Bookables did not make{held}."
    return card_state.obstacle(card)


def _move_off(card: Card, ahead: timedelta) -> None:
    now = clock.now()
    query = select(Booking).where(
        Booking.state == BookingState.CONFIRMED,
        Booking.ends_at > now,
        Booking.starts_at < min(now + ahead, card.blocked_until or now + ahead),
        Booking.id.in_(select(Seat.booking_id).filter_by(card_id=card.id)),
    )
    for booking in db.session.scalars(query.order_by(Booking.priority.desc(), Booking.id)).all():
        # One that takes over a running desktop's GPU needs nothing of the card.
        settled = transitions.predecessor(booking) or transitions.relocate(
            booking, avoiding=[card.id]
        )
        ready = any(device.state is DeviceState.READY for device in booking.devices)
        if not (settled or ready) and booking.starts_at <= now:
            transitions.tell_of_delay(booking, "Its card is out of service.")


def _name(card: Card) -> str:
    return f"{card.label} on {card.node.name}"
