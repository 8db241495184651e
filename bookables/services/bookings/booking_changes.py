"""Moves, extends, shortens and ends a booking."""

from datetime import datetime

from bookables import clock
from bookables.core import max_lengths
from bookables.core.admission import StartKind
from bookables.core.i18n import _
from bookables.core.labels import label_of
from bookables.core.lifecycle import HOLDING, QUEUED, BookingState, EndReason
from bookables.core.priorities import RuleTerms
from bookables.core.spans import MINUTE, Span
from bookables.core.text import number_problem, text_problem
from bookables.db import writing
from bookables.errors import Conflict, Invalid, Refused, raise_if_invalid
from bookables.models.bookings import Booking
from bookables.models.people import User
from bookables.services.base import events, task_schedule
from bookables.services.bookings import transitions, waiting_list
from bookables.services.bookings.booking_lookup import get_booking, reloaded
from bookables.services.bookings.new_booking import (
    LONGEST_START_NOW,
    check_span,
    set_window,
    with_alternatives,
)
from bookables.services.bookings.seat_reservation import Reservation, SeatReserver
from bookables.services.capacity import floating_bookings
from bookables.services.capacity.seat_request import Request


def change(
    actor: User,
    booking_id: int,
    start: datetime | None,
    end: datetime | None,
    *,
    displace: bool = False,
    finish_by: datetime | None = None,
) -> Booking:
    """Moves, extends or shortens a booking. A start or end of None stays as it is.

    With `finish_by`, the booking floats from then on. Without it, a new start is a fixed one.
    """
    _booking, request = _read_change(actor, booking_id, start, end, finish_by)
    reserver = SeatReserver(displace=displace)
    try:
        while True:
            with waiting_list.writing_after_queue(request.window):
                booking, request = _read_change(actor, booking_id, start, end, finish_by)
                _check_change(booking, request)
                if reservation := reserver.reserve(request):
                    _save_change(actor, booking, request, reservation)
                    break
            reserver.plan()
    except Refused as refused:
        raise with_alternatives(refused, request, actor) from None
    return reloaded(booking)


def extend(actor: User, booking_id: int, minutes: int) -> Booking:
    raise_if_invalid({"minutes": number_problem(minutes, 1, LONGEST_START_NOW)})
    return change(
        actor, booking_id, None, get_booking(actor, booking_id).ends_at + minutes * MINUTE
    )


def end(actor: User, booking_id: int, reason: str = "") -> None:
    """Cancels a booking that has not begun, or ends a session early. It is safe to repeat."""
    raise_if_invalid({"reason": text_problem(reason, max_lengths.REASON, required=False)})
    with writing():
        booking = get_booking(actor, booking_id)
        if booking.is_open or booking.state in QUEUED:
            freed = booking.span
            booking.given_back = booking.course_id is not None and actor.id == booking.owner_id
            transitions.end(actor, booking, reason)
            waiting_list.serve(freed)
        elif booking.state in (BookingState.FINISHED, BookingState.MISSED) and (
            booking.end_reason is not EndReason.ENDED_EARLY
        ):
            raise Conflict(_("This booking is already over."))


def allow_restart(actor: User, booking_id: int) -> None:
    """Records the consent to restart a desktop that is running without its booked GPU."""
    with writing():
        booking = get_booking(actor, booking_id)
        _require_open(booking)
        booking.restart_allowed = True
        task_schedule.recheck_desktop(booking.desktop_id)
        events.log(actor, events.booking_message("booking_event.restart_allowed", booking), booking)


def _read_change(
    actor: User,
    booking_id: int,
    start: datetime | None,
    end: datetime | None,
    finish_by: datetime | None,
) -> tuple[Booking, Request]:
    """Returns the booking, and the request for seats at its new time."""
    booking = get_booking(actor, booking_id)
    if booking.course_id:
        raise Conflict(_("This seat is part of a class, whose teachers set its times."))
    span = Span(start or booking.starts_at, end or booking.ends_at)
    check_span(span)
    if finish_by and start is None:
        # A new deadline alone keeps the start of the window, so that the booking can come earlier.
        window = floating_bookings.windows(booking.span).get(booking.id, span)
        span = span.starting(window.start)
    check_span(span, finish_by)
    how = StartKind.KEPT if start in (None, booking.starts_at) else StartKind.CHOSEN
    return booking, Request([booking.desktop], span, how, booking, finish_by=finish_by)


def _check_change(booking: Booking, request: Request) -> None:
    _require_open(booking)
    if request.finish_by and booking.meeting_id:
        raise Conflict(_("A date of a series has a fixed time, so it cannot float."))
    span = request.span
    moved = span.start != booking.starts_at
    begun = booking.state is BookingState.ACTIVE
    if (moved and begun) or (request.finish_by and (begun or booking.starts_at <= clock.now())):
        raise Conflict(_("This booking has begun, so only its end can change."))
    if (not moved or booking.span.covers(span)) and span.end <= clock.now():
        raise Invalid({"end": _("The end must be in the future. To stop now, end the booking.")})


def _save_change(actor: User, booking: Booking, request: Request, reservation: Reservation) -> None:
    """Gives the booking its new time and seats."""
    old, spots, span = booking.span, booking.spots, reservation.span
    if span == old and not request.finish_by:
        return
    moved = span.start != old.start
    booking.rule_id = reservation.rule.id
    transitions.set_seats(booking, reservation.placements[0])
    booking.starts_at, booking.ends_at = span.start, span.end
    _save_window(booking, request, reservation.rule, moved=moved)
    if meeting := booking.meeting:
        if meeting.head_start >= span.minutes:
            meeting.head_start = 0
        meeting.starts_at, meeting.ends_at = span.start + meeting.head_start * MINUTE, span.end
    if moved:
        booking.claimed_at = None
    if moved or spots != booking.spots:
        task_schedule.schedule_device_removal(booking, booking.kept_devices)
        task_schedule.schedule_start(booking)
    task_schedule.schedule_end(booking)
    task_schedule.recheck_desktop(booking.desktop_id)
    if request.finish_by and booking.floats:
        event = events.booking_message("booking_event.new_window", booking, when=request.finish_by)
        events.log(actor, event, booking)
    elif request.finish_by:
        events.log(actor, events.booking_message("booking_event.time_fixed", booking), booking)
    else:
        transitions.log_new_time(actor, booking, old)
    if actor.id != booking.owner_id:
        notice = events.booking_message("booking.changed", booking, actor=actor.display_name)
        events.notify(booking.owner_id, "changed", notice, booking)
    waiting_list.serve(old)


def _save_window(booking: Booking, request: Request, rule: RuleTerms, *, moved: bool) -> None:
    asked_from = booking.not_before
    if request.finish_by or moved:
        set_window(booking, request, rule)
        if request.start is StartKind.KEPT:
            booking.not_before = asked_from or booking.not_before
    elif booking.finish_by:
        # Whoever extends a booking beyond its deadline means the later time.
        booking.finish_by = max(booking.finish_by, booking.ends_at)


def _require_open(booking: Booking) -> None:
    if booking.state not in HOLDING:
        raise Conflict(
            _(
                "This booking is %(state)s, so it cannot be changed.",
                state=label_of(booking.state).lower(),
            )
        )
    if not booking.is_open or booking.ends_at <= clock.now():
        raise Conflict(_("This booking is already ending, so it cannot be changed."))
