"""Queues the mail that reminds people of a booking which starts soon."""

from sqlalchemy import Select, exists, or_, select

from bookables import clock
from bookables.core.lifecycle import BookingState
from bookables.core.spans import MINUTE
from bookables.db import db, fetch_all, writing
from bookables.models.bookings import Booking
from bookables.models.deliveries import Delivery
from bookables.models.people import User
from bookables.models.set_aside import Duty
from bookables.services.base import isolation, outbox
from bookables.services.base.outbox import REMINDER, REMINDER_MINUTES


def queue_reminders() -> None:
    """Queues a reminder for each booking that starts soon and has had none for that start.

    The bookings are found by a query, so one that is moved or restored needs no timer.
    """
    if outbox.mail_is_on():
        isolation.for_each(Duty.QUEUE_REMINDERS, fetch_all(_unreminded()), _remind)


def _remind(booking_id: int) -> None:
    booking = db.session.get_one(Booking, booking_id)
    # Someone who booked within the reminder period has just had the confirmation.
    booked_early = booking.starts_at - booking.created_at > booking.owner.reminder_minutes * MINUTE
    if booked_early and outbox.wants_mail(booking.owner, REMINDER):
        with writing():
            if fetch_all(_unreminded().where(Booking.id == booking_id)):
                outbox.add(
                    REMINDER, user=booking.owner, booking=booking, starts_at=booking.starts_at
                )


def _unreminded() -> Select[int]:
    now = clock.now()
    starting_soon = (
        (User.reminder_minutes == minutes) & (Booking.starts_at <= now + minutes * MINUTE)
        for minutes in REMINDER_MINUTES
    )
    reminded = exists().where(
        Delivery.booking_id == Booking.id,
        Delivery.kind == REMINDER,
        Delivery.starts_at == Booking.starts_at,
    )
    return (
        select(Booking.id)
        .join(Booking.owner)
        .where(Booking.state == BookingState.CONFIRMED, Booking.starts_at > now)
        # A booking that still floats would get a reminder after every move.
        .where(Booking.floats.is_(False))
        .where(Booking.starts_at <= now + max(REMINDER_MINUTES) * MINUTE)
        .where(or_(*starting_soon), ~reminded, User.email != "")
    )
