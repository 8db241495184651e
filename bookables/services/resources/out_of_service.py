"""Takes a card out of service while it has an obstacle, and puts it back when that clears.

`card_state.obstacles` says what the obstacle is. An obstacle cancels no booking. Bookings move to
other cards if they can, and otherwise wait for it to clear.
"""

from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import select

from bookables import clock
from bookables.core.lifecycle import BookingState
from bookables.core.messages import Message
from bookables.db import db, require_writing
from bookables.models.bookings import Booking, Seat
from bookables.models.devices import DeviceState, GpuDevice
from bookables.models.hardware import Card
from bookables.services.base import events, task_schedule
from bookables.services.bookings import seat_moves, transitions
from bookables.services.hardware import card_state

# Most obstacles clear soon, so only the bookings that start soon are moved. When an obstacle
# appears, that means the next day's bookings. Each later one is moved shortly before its start.
MOVE_AHEAD_AT_FIRST = timedelta(hours=24)
MOVE_AHEAD_LATER = timedelta(minutes=10)


def review(cards: Collection[Card]) -> None:
    """Updates each card's obstacle, tells the admins of a new one, and moves bookings away."""
    require_writing()
    newly_out = []
    for card in cards:
        _lift_ended_block(card)
    for card, obstacle in card_state.obstacles(cards).items():
        before = card.obstacle
        events.assign(card, {"obstacle": obstacle})
        if card.obstacle and not before:
            events.notify_admins(
                "card_trouble",
                Message(
                    "hardware.card_out_of_service",
                    card=card.label,
                    node=card.node.name,
                    cause=card.obstacle,
                ),
            )
            newly_out.append(card)
        elif before and not card.obstacle:
            events.log(
                None,
                Message("hardware_event.card_in_service", card=card.label, node=card.node.name),
            )
    db.session.flush()
    for card in cards:
        if card.obstacle or not card.present:
            _move_off(card, MOVE_AHEAD_AT_FIRST if card in newly_out else MOVE_AHEAD_LATER)


def block(card: Card, booking: Booking) -> None:
    """Takes a card out of service until a booking ends, since foreign devices are in its way.

    Bookables never removes a device that it did not make.
    """
    require_writing()
    if card.blocked_until is None or card.blocked_until < booking.ends_at:
        card.blocked_until = booking.ends_at
        review([card])


def quarantine(device: GpuDevice, cause: str) -> None:
    """Gives up waiting for a device that cannot be removed, so that its booking can finish.

    The card goes out of service, and the sweep for orphan devices keeps trying to remove it.
    """
    require_writing()
    device.state, device.quarantine = DeviceState.REMOVED, cause
    task_schedule.sweep_soon(device.card)
    review([device.card])


def _lift_ended_block(card: Card) -> None:
    if card.blocked_until and (not card.foreign_devices or card.blocked_until <= clock.now()):
        card.blocked_until = None


def _move_off(card: Card, ahead: timedelta) -> None:
    """Moves the card's confirmed bookings that start within `ahead` to other cards."""
    now = clock.now()
    query = select(Booking).where(
        Booking.state == BookingState.CONFIRMED,
        Booking.ends_at > now,
        Booking.starts_at < min(now + ahead, card.blocked_until or now + ahead),
        Booking.id.in_(select(Seat.booking_id).filter_by(card_id=card.id)),
    )
    for booking in db.session.scalars(query.order_by(Booking.priority.desc(), Booking.id)).all():
        # A booking that takes over a running desktop's device needs no new device, so it can stay.
        settled = transitions.predecessor(booking) or seat_moves.relocate(
            booking, avoiding=[card.id]
        )
        ready = any(device.state is DeviceState.READY for device in booking.devices)
        if not (settled or ready) and booking.starts_at <= now:
            transitions.notify_of_delay(booking, Message("cause.card_out_of_service"))
