"""Check-in, and the release of seats that nobody turns up for.

A seat is claimed by checking in or by using the desktop. If its rule has a no-show timeout, a seat
that is not claimed in time goes to the waiting list.
"""

from contextlib import suppress
from datetime import datetime

from sqlalchemy import bindparam, select
from sqlalchemy.orm import contains_eager, joinedload

from bookables import clock
from bookables.core.i18n import _
from bookables.core.lifecycle import HOLDING, BookingState, EndReason
from bookables.core.messages import Message
from bookables.core.spans import MINUTE
from bookables.db import db, fetch_all, fetch_rows, stop_reading, writing
from bookables.errors import Conflict
from bookables.models.bookings import Booking
from bookables.models.people import User
from bookables.models.rules import Rule
from bookables.models.set_aside import Duty
from bookables.services.base import events, isolation, task_schedule
from bookables.services.bookings import booking_lookup, transitions, waiting_list

# A seat can be claimed from this long before its start.
CHECK_IN_LEAD = 15 * MINUTE
_NOW = bindparam("now", type_=Booking.ends_at.type)
_UNCLAIMED = (
    select(Booking)
    .join(Booking.rule)
    .where(Rule.no_show_minutes.is_not(None), Booking.claimed_at.is_(None))
    .where(Booking.state.in_(HOLDING), Booking.ends_at > _NOW, Booking.starts_at <= _NOW)
)
_UNCLAIMED_IDS = _UNCLAIMED.with_only_columns(Booking.id)
_UNCLAIMED_WITH_DETAILS = _UNCLAIMED.options(
    contains_eager(Booking.rule), *map(joinedload, (Booking.session, Booking.meeting))
)
_RULES_WITH_TIMEOUT = select(Rule.id).where(Rule.no_show_minutes.is_not(None))


def claim(actor: User, desktop_id: int) -> None:
    """Claims the desktop's present booking because the actor is using it, if they own it."""
    query = select(Booking).where(
        Booking.desktop_id == desktop_id,
        Booking.owner_id == actor.id,
        Booking.ends_at > clock.now(),
        Booking.starts_at <= clock.now() + CHECK_IN_LEAD,
        Booking.state.in_(HOLDING),
        Booking.claimed_at.is_(None),
    )
    if db.session.scalar(query.limit(1)):
        with writing():
            for booking in fetch_all(query):
                booking.claimed_at = clock.now()


def check_in(actor: User, booking_id: int) -> Booking:
    with writing():
        booking = booking_lookup.get_booking(actor, booking_id)
        if not booking.is_open:
            raise Conflict(_("This booking holds no seat to check in to."))
        if clock.now() < booking.starts_at - CHECK_IN_LEAD:
            raise Conflict(
                _(
                    "Check-in opens %(number)s minutes before the start.",
                    number=CHECK_IN_LEAD // MINUTE,
                )
            )
        if booking.claimed_at is None:
            booking.claimed_at = clock.now()
            events.log(actor, events.booking_message("booking_event.checked_in", booking), booking)
        return booking


def is_claimed(booking: Booking) -> bool:
    """Says whether the owner checked in, used Start now, or has put load on the GPU."""
    busy_at = booking.session.last_busy_at if booking.session else None
    used = busy_at is not None and busy_at >= _expected_at(booking)
    return bool(booking.claimed_at or booking.started_now or used)


def deadline(booking: Booking) -> datetime | None:
    """Returns when the seat is released unless it is claimed, or None if it never is.

    The timeout runs only from the moment at which the seat could first be used.
    """
    minutes = booking.rule.no_show_minutes
    # Nobody is expected at a time that the site chose, or for a command that runs by itself.
    unattended = booking.finish_by or booking.command
    if minutes is None or unattended or not booking.is_open or is_claimed(booking):
        return None
    ready = booking.session.started_at if booking.session else booking.created_at
    # Attaching takes a moment, which must not shift a deadline that people were told.
    since = ready if ready > _expected_at(booking) + MINUTE else _expected_at(booking)
    moment = since + minutes * MINUTE
    return moment if moment < task_schedule.timeline_of(booking).shutdown else None


def may_check_in(booking: Booking) -> bool:
    return deadline(booking) is not None and clock.now() >= booking.starts_at - CHECK_IN_LEAD


def release_no_shows() -> None:
    """Ends the bookings that were not claimed in time. The scheduler calls this regularly."""
    if fetch_rows(_RULES_WITH_TIMEOUT):
        now, _loaded = clock.now(), None
        # One query loads them all, and this variable keeps them loaded. If a row cannot be read,
        # they are loaded one by one instead.
        with suppress(*isolation.UNREADABLE):
            _loaded = fetch_all(_UNCLAIMED_WITH_DETAILS, now=now)
        ids = fetch_all(_UNCLAIMED_IDS, now=now)
        isolation.for_each(Duty.RELEASE_NO_SHOWS, ids, release_if_overdue)
    stop_reading()


def release_if_overdue(booking_id: int) -> None:
    """Ends the booking if its no-show timeout has passed and it is still unclaimed."""
    if not _is_overdue(booking := db.session.get_one(Booking, booking_id)):
        return
    with writing():
        if _is_overdue(booking):
            freed, allowed = booking.span, booking.rule.no_show_minutes
            transitions.end(
                None, booking, Message("cause.no_show", count=allowed), EndReason.NO_SHOW
            )
            waiting_list.serve(freed)


def _is_overdue(booking: Booking) -> bool:
    moment = deadline(booking)
    return bool(moment and moment <= clock.now() < booking.ends_at and _could_be_used(booking))


def _could_be_used(booking: Booking) -> bool:
    """Says whether the site did its part, so that nobody loses a seat that failed to start."""
    if booking.state is BookingState.CONFIRMED:
        return events.was_notified(booking, "restart")
    return not (
        booking.node.error or task_schedule.pending_tasks_of(booking, *task_schedule.START_KINDS)
    )


def _expected_at(booking: Booking) -> datetime:
    """Returns when the owner is expected, which for a class is after its head start."""
    return booking.meeting.starts_at if booking.meeting else booking.starts_at
