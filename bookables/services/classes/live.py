"""One date of a class as it takes place: each seat's state, and actions on all of the seats."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import select

from bookables import clock
from bookables.core.admission import StartKind
from bookables.core.i18n import N_, _
from bookables.core.lifecycle import QUEUED, BookingState, EndReason
from bookables.core.messages import Message
from bookables.core.spans import MINUTE, Span
from bookables.core.text import number_problem
from bookables.db import writing
from bookables.errors import Conflict, NotFound, raise_if_invalid
from bookables.models.bookings import Booking
from bookables.models.courses import Course, Meeting
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.models.tasks import TaskKind
from bookables.services.base import events, task_schedule
from bookables.services.bookings import check_ins, seat_moves, transitions, waiting_list
from bookables.services.bookings.seat_reservation import Reservation, SeatReserver
from bookables.services.capacity.extensions import allowed_by_max_time, cut_to
from bookables.services.capacity.seat_request import Request
from bookables.services.classes import members, readiness
from bookables.services.desktops import desktop_status, visitors
from bookables.services.priorities import rules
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

    @property
    def given_back(self) -> bool:
        return self.booking is not None and self.booking.given_back

    @property
    def is_powered(self) -> bool:
        """Whether the desktop is on in this date's session, so that a teacher can force it off."""
        booking = self.booking
        return bool(
            booking and booking.state is BookingState.ACTIVE and not booking.desktop.power.is_off
        )


def get_meeting(actor: User, meeting_id: int) -> tuple[Meeting, Course]:
    meeting = series_lookup.get_meeting(actor, meeting_id)
    if meeting.series.course is None:
        raise NotFound(_("That date is not a class's."))
    return meeting, meeting.series.course


def attendance(actor: User, meeting_id: int) -> list[Attendance]:
    meeting, course = get_meeting(actor, meeting_id)
    is_ahead = series_lookup.summary_of(meeting).is_ahead
    expected = [each for each in members.members_of(course) if each.takes_part] if is_ahead else []
    desktops = {member.desktop for member in expected}

    def belongs(booking: Booking) -> bool:
        """Says whether the booking's owner is, or was at the time, part of this date."""
        if is_ahead:
            return booking.desktop in desktops or booking.is_open or booking.state in QUEUED
        was_removed = booking.desktop.deleted_at and booking.state is BookingState.CANCELLED
        return bool(meeting.left_out or booking.given_back or not was_removed)

    bookings = series_lookup.bookings_of(meeting, series_lookup.ALL_STATES)
    latest = {booking.owner_id: booking for booking in bookings if belongs(booking)}
    ids = [booking.desktop_id for booking in latest.values()]
    chosen = select(Desktop).where(Desktop.id.in_(ids))
    statuses = {s.desktop.id: s for s in desktop_status.statuses(chosen, until=meeting.ends_at)}
    connected_to = visitors.visitors_by_desktop(ids)
    found = [
        _attendance(b, statuses[b.desktop_id], b.owner in connected_to[b.desktop_id])
        for b in latest.values()
    ]
    lacking = (member for member in expected if member.person.id not in latest)
    found += [Attendance(member.person, member.desktop, None, "no_seat") for member in lacking]
    return sorted(found, key=lambda seat: seat.person.display_name.casefold())


def power_all(actor: User, meeting_id: int, *, on: bool) -> int:
    """Starts or shuts down the class's desktops, and returns how many. The seats stay booked."""
    with writing():
        meeting = get_meeting(actor, meeting_id)[0]
        running = [
            b for b in series_lookup.bookings_of(meeting, (BookingState.ACTIVE,)) if b.is_open
        ]
        if not running:
            raise Conflict(_("No desktop of this class has its GPU just now."))
        asked = 0
        for booking in running:
            if not on:
                task_schedule.skip(
                    task_schedule.pending_tasks_of(booking, TaskKind.START),
                    N_("The teacher stopped it."),
                )
            if booking.desktop.power.is_off == on:
                task_schedule.request_desktop_action(
                    booking.desktop, TaskKind.POWER_ON if on else TaskKind.POWER_OFF
                )
                key = "desktop_event.powered_on" if on else "desktop_event.shut_down"
                events.log(actor, Message(key, desktop=booking.desktop.name), booking)
                asked += 1
        return asked


def force_off(actor: User, meeting_id: int, desktop_id: int | None = None) -> int:
    """Cuts the power of one of the class's desktops, or of all, and returns how many were on.

    Their disks and seats are kept.
    """
    with writing():
        meeting, course = get_meeting(actor, meeting_id)
        seats = series_lookup.bookings_of(meeting, series_lookup.ALL_STATES)
        chosen = [booking for booking in seats if desktop_id in (None, booking.desktop_id)]
        if desktop_id and not chosen:
            raise NotFound(_("The class has no such desktop."))
        # Outside the class's session, a desktop may be running its owner's homework.
        if not (sessions := [b for b in chosen if b.state is BookingState.ACTIVE]):
            raise Conflict(_("A teacher can force a desktop off only while it has its class seat."))
        powered = [booking for booking in sessions if not booking.desktop.power.is_off]
        for booking in powered:
            starts = task_schedule.pending_tasks_of(booking, TaskKind.START)
            task_schedule.skip(starts, N_("The teacher stopped it."))
            task_schedule.request_desktop_action(booking.desktop, TaskKind.FORCE_OFF)
            event = Message("desktop_event.forced_off", desktop=booking.desktop.name)
            events.log(actor, event, booking)
            if booking.owner_id != actor.id:
                names = {"teacher": actor.display_name, "course": course.name}
                notice = Message("class.forced_off", desktop=booking.desktop.name, **names)
                events.notify(booking.owner_id, "class", notice, booking)
        return len(powered)


def extensions(meeting: Meeting, course: Course) -> list[int]:
    """Returns the usual extensions in minutes, each cut to what the teacher's max time leaves."""
    rule = rules.rule_for(course.teacher, course.resource)
    return cut_to(allowed_by_max_time(rule, meeting.booked_span)) if rule else []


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
                raise Conflict(_("This class is over or already ending, so it cannot be extended."))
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
    old, span = meeting.booked_span, request.span
    meeting.ends_at = span.end
    for booking, spots in zip(request.together, reservation.placements, strict=True):
        booking.ends_at, booking.rule_id = span.end, reservation.rule.id
        if spots != booking.spots:
            seat_moves.move(booking, spots)
        task_schedule.schedule_end(booking)
        transitions.log_new_time(actor, booking, old)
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
        return replace(seat, problem=_("It could not start in time."))
    if status.current is not booking:
        return seat
    restart = _("It runs without its GPU, and its owner must allow a restart.")
    problem = seat.problem or status.trouble or (restart if status.needs_restart else None)
    return replace(
        seat, state=status.state, problem=problem, note=status.progress, connected=at_console
    )
