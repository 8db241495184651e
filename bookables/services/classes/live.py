"""One date of a class as it takes member: each seat's state, and actions on all of the seats."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import select

from bookables import clock
from bookables.core.admission import StartKind
from bookables.core.lifecycle import QUEUED, BookingState, EndReason
from bookables.core.spans import MINUTE, Span
from bookables.core.text import number_problem
from bookables.core.wallclock import format_span
from bookables.db import writing
from bookables.errors import Conflict, NotFound, raise_if_invalid
from bookables.models.bookings import Booking
from bookables.models.courses import Course, Meeting
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.models.tasks import TaskKind
from bookables.services.base import events, task_schedule
from bookables.services.bookings import check_ins, transitions, waiting_list
from bookables.services.bookings.seat_reservation import Reservation, SeatReserver
from bookables.services.capacity.seat_request import Request
from bookables.services.classes import members, readiness
from bookables.services.desktops import console_viewers, desktop_status
from bookables.services.series import series_lookup

LONGEST_EXTENSION = 24 * 60


@dataclass(frozen=True)
class Attendance:
    """One person's row on the live class page."""

    person: User
    desktop: Desktop | None
    booking: Booking | None
    # This is the desktop's state while it holds the seat, and the booking's state otherwise.
    state: str
    problem: str | None = None
    note: str | None = None
    connected: bool = False
    claimed: bool = False


def get_meeting(actor: User, meeting_id: int) -> tuple[Meeting, Course]:
    meeting = series_lookup.get_meeting(actor, meeting_id)
    if meeting.series.course is None:
        raise NotFound("That date is not a class's.")
    return meeting, meeting.series.course


def attendance(actor: User, meeting_id: int) -> list[Attendance]:
    meeting, course = get_meeting(actor, meeting_id)
    latest = {b.owner_id: b for b in series_lookup.bookings_of(meeting, series_lookup.ALL_STATES)}
    ids = [booking.desktop_id for booking in latest.values()]
    chosen = select(Desktop).where(Desktop.id.in_(ids))
    statuses = {s.desktop.id: s for s in desktop_status.statuses(chosen, until=meeting.ends_at)}
    visitors = console_viewers.viewers_by_desktop(ids)
    found = [
        _attendance(b, statuses[b.desktop_id], b.owner in visitors[b.desktop_id])
        for b in latest.values()
    ]
    if series_lookup.summary_of(meeting).is_ahead:
        lacking = (
            p for p in members.members_of(course) if p.is_member and p.person.id not in latest
        )
        found += [Attendance(member.person, member.desktop, None, "no_seat") for member in lacking]
    return sorted(found, key=lambda seat: seat.person.display_name.casefold())


def power_all(actor: User, meeting_id: int, *, on: bool) -> int:
    """Starts or shuts down the class's desktops, and returns how many. The seats stay booked."""
    with writing():
        meeting, _ = get_meeting(actor, meeting_id)
        running = [
            b for b in series_lookup.bookings_of(meeting, (BookingState.ACTIVE,)) if b.is_open
        ]
        if not running:
            raise Conflict("No desktop of this class has its GPU just now.")
        asked = 0
        for booking in running:
            if not on:
                task_schedule.skip(
                    task_schedule.pending_tasks_of(booking, TaskKind.START),
                    "The teacher stopped it.",
                )
            if booking.desktop.power.is_off == on:
                task_schedule.request_desktop_action(
                    booking.desktop, TaskKind.POWER_ON if on else TaskKind.POWER_OFF
                )
                verb = "Powered on" if on else "Shut down"
                events.log(actor, f"{verb} {booking.desktop.name}", booking)
                asked += 1
        return asked


def extend_all(actor: User, meeting_id: int, minutes: int, *, displace: bool = False) -> Meeting:
    """Extends every seat of a date, or raises `Refused` and extends none."""
    raise_if_invalid({"minutes": number_problem(minutes, 1, LONGEST_EXTENSION)})
    reserver = SeatReserver(displace=displace)
    while True:
        with writing():
            meeting, course = get_meeting(actor, meeting_id)
            old, seats = meeting.booked_span, series_lookup.bookings_of(meeting)
            span = Span(old.start, old.end + minutes * MINUTE)
            held = [booking for booking in seats if booking.is_open]
            if not held or clock.now() >= task_schedule.timeline_of(held[0]).shutdown:
                raise Conflict("This class is over or already ending, so it cannot be extended.")
            waiting_list.serve(Span(old.end, span.end))
            # Serving the waiting list may have restored some of the class's own seats.
            held = [booking for booking in seats if booking.is_open]
            desktops = [booking.desktop for booking in held]
            request = Request(
                desktops, span, StartKind.KEPT, organiser=course.teacher, together=held
            )
            if reservation := reserver.reserve(request):
                _save_extension(actor, meeting, request, reservation, seats)
                return meeting
        reserver.plan()


def _save_extension(
    actor: User,
    meeting: Meeting,
    request: Request,
    reservation: Reservation,
    seats: Sequence[Booking],
) -> None:
    old, span, zone = meeting.booked_span, request.span, meeting.series.zone
    meeting.ends_at = span.end
    changes = {"time": [format_span(old, zone), format_span(span, zone)]}
    for booking, spots in zip(request.together, reservation.placements, strict=True):
        booking.ends_at, booking.rule_id = span.end, reservation.rule.id
        if spots != booking.spots:
            transitions.move(booking, spots)
        task_schedule.schedule_end(booking)
        events.log(actor, f"Extended the booking of {booking.desktop.name}", booking, changes)
    # A displaced seat is extended too, so that it ends with the class if it is restored.
    for booking in seats:
        if booking.state in QUEUED:
            booking.ends_at = span.end


def _attendance(booking: Booking, status: desktop_status.Status, at_console: bool) -> Attendance:
    seat = Attendance(booking.owner, booking.desktop, booking, booking.state)
    seat = replace(
        seat, problem=readiness.problem_of(booking), claimed=check_ins.is_claimed(booking)
    )
    if booking.end_reason is EndReason.NO_SHOW:
        return replace(seat, state="no_show")
    if booking.state is BookingState.MISSED:
        return replace(seat, problem="It could not start in time.")
    if status.current is not booking:
        return seat
    restart = "It runs without its GPU, and its owner must allow a restart."
    problem = seat.problem or status.trouble or (restart if status.needs_restart else None)
    return replace(
        seat, state=status.state, problem=problem, note=status.progress, connected=at_console
    )
