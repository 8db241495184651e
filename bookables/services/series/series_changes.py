"""Moves or cancels the dates of a series: one date, one and those after it, or all of them."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from enum import StrEnum
from functools import partial

from sqlalchemy import true

from bookables import clock
from bookables.core import max_lengths
from bookables.core.admission import StartKind
from bookables.core.i18n import _
from bookables.core.lifecycle import HOLDING, BookingState
from bookables.core.messages import Message
from bookables.core.recurrence import MeetingHours
from bookables.core.spans import MINUTE
from bookables.core.text import text_problem
from bookables.core.wallclock import day_problem
from bookables.db import db, let_others_write, require_writing, writing
from bookables.errors import Conflict, raise_if_invalid
from bookables.models.bookings import Booking
from bookables.models.courses import Meeting
from bookables.models.people import User
from bookables.services.base import events, task_schedule
from bookables.services.bookings import transitions, waiting_list
from bookables.services.bookings.seat_reservation import Reservation
from bookables.services.capacity.seat_request import Request
from bookables.services.series import dates, series_lookup
from bookables.services.series.dates import Consent, PlannedDate
from bookables.services.series.new_series import SeriesResult, leave_out


class Scope(StrEnum):
    ONE = "one"
    FOLLOWING = "following"
    ALL = "all"


def in_scope(meeting: Meeting, scope: Scope) -> list[series_lookup.DateSummary]:
    """Returns the dates that a change applies to, leaving out past, cancelled and skipped ones.

    A class's dates count together, whichever of its series they were booked in.
    """
    within = {
        Scope.ONE: Meeting.id == meeting.id,
        Scope.FOLLOWING: Meeting.starts_at >= meeting.starts_at,
        Scope.ALL: true(),
    }
    found = series_lookup.date_summaries(series_lookup.same_subject(meeting.series), within[scope])
    return [entry for entry in found if entry.is_ahead]


def move(
    actor: User,
    meeting_id: int,
    scope: Scope,
    day: date,
    hours: MeetingHours,
    consent: Consent | None,
) -> SeriesResult:
    """Moves a date to another day and time, and shifts the others in scope by as many days.

    A date that does not fit stays where it is. Without a consent, it only previews the move.
    """
    meeting = series_lookup.get_meeting(actor, meeting_id)
    raise_if_invalid(hours.problems() | {"day": day_problem(day)})
    series, shift, now = meeting.series, day - meeting.day, clock.now()
    moving = [e.meeting for e in in_scope(meeting, scope) if e.meeting.booked_span.start > now]
    if not moving:
        raise Conflict(_("Only dates that are booked and have not begun can be moved."))
    # The new times are given in this series' zone, which a co-teacher's series may not share.
    days = [each.starts_at.astimezone(series.zone).date() + shift for each in moving]
    wanted = [
        _as_move_of(each, one)
        for one, each in zip(dates.on_days(days, hours, series.zone), moving, strict=True)
    ]
    # A date that moves later may land on the next one, so the last date has to move first.
    if shift.days > 0:
        wanted.reverse()

    def request_for(one: PlannedDate) -> Request:
        return _request(series_lookup.get_meeting(actor, one.meeting_id or 0), one)

    found, owners = dates.preview(wanted, request_for), set[int]()
    if consent is not None:
        dates.require_bookable_date(found, consent)
        found, owners = dates.book_dates(found, request_for, partial(_save_move, actor), consent)
    outcome = SeriesResult(sorted(found, key=lambda one: one.day), series)
    if outcome.done:
        with writing():
            moves = [
                Message("series.date_moved", old=one.moved_from, new=one.span)
                for one in outcome.done
            ]
            notice = Message(
                "series.moved",
                actor=actor.display_name,
                name=series.name,
                count=len(moves),
                moves=moves,
            )
            series_lookup.notify_people(actor, series, "changed", notice, owners)
    return outcome


def cancel(actor: User, meeting_id: int, scope: Scope, reason: str = "") -> int:
    """Cancels the dates in scope, and returns how many. A date that is running ends early."""
    raise_if_invalid({"reason": text_problem(reason, max_lengths.REASON, required=False)})
    with writing(in_parts=True):
        meeting = series_lookup.get_meeting(actor, meeting_id)
        meetings = [entry.meeting for entry in in_scope(meeting, scope)]
        release(actor, meetings, reason)
        return len(meetings)


def release(actor: User | None, meetings: Sequence[Meeting], reason: Message | str) -> None:
    """Cancels the bookings of these dates, which are in order and of one class or one series."""
    require_writing()
    if not meetings:
        return
    because = events.reason_given(reason)
    owners, who = set(), actor and actor.display_name
    for meeting in meetings:
        let_others_write()
        for booking in series_lookup.bookings_of(meeting):
            if booking.state is not BookingState.ACTIVE:
                owners.add(booking.owner_id)
                transitions.withdraw(actor, booking, BookingState.CANCELLED, reason)
            elif booking.is_open:
                transitions.end(actor, booking, reason)
        if meeting.starts_at > clock.now():
            key = "series.cancelled_by" if actor else "series.site_cancelled_date"
            leave_out(meeting, Message(key, actor=who, reason=because))
    for meeting in meetings:
        let_others_write()
        waiting_list.serve(meeting.booked_span)
    series = meetings[0].series
    notice = Message(
        "series.cancelled" if actor else "series.cancelled_by_site",
        actor=who,
        name=series.name,
        count=len(meetings),
        span=meetings[0].span,
        reason=because,
    )
    series_lookup.notify_people(actor, series, "cancelled", notice, owners)
    for meeting in meetings:
        if not meeting.left_out:
            # The date has begun, so it stays in the calendars, and ends when its last session does.
            ends = [booking.ends_at for booking in series_lookup.bookings_of(meeting)]
            meeting.ends_at = max([meeting.starts_at + MINUTE, clock.now(), *ends])


def _as_move_of(meeting: Meeting, one: PlannedDate) -> PlannedDate:
    """Makes the date the meeting's new time. Time can be given back even on a closed day."""
    if one.span and meeting.booked_span.covers(one.booked_span):
        one = replace(one, forecast=dates.NOT_PREVIEWED)
    return replace(one, meeting_id=meeting.id, moved_from=meeting.span)


def _request(meeting: Meeting, one: PlannedDate) -> Request:
    held = series_lookup.bookings_of(meeting)
    if not held and series_lookup.summary_of(meeting).state == "empty":
        raise Conflict(
            _(
                "A date can be moved once the class has students. "
                "Until then, cancel it and add another."
            )
        )
    if not held or meeting.booked_span.start <= clock.now():
        raise Conflict(_("This date has begun, or has been cancelled."))
    course, span = meeting.series.course, one.booked_span
    start = StartKind.KEPT if span.start == meeting.booked_span.start else StartKind.CHOSEN
    organiser = course.teacher if course else None
    return Request([b.desktop for b in held], span, start, organiser=organiser, together=held)


def _save_move(
    actor: User, one: PlannedDate, request: Request, reservation: Reservation
) -> Sequence[Booking]:
    meeting = db.session.get_one(Meeting, one.meeting_id)
    old, span = meeting.booked_span, request.span
    rule, placements = reservation.rule, reservation.placements
    gives_back = request.gives_time_back
    assert one.span is not None
    meeting.starts_at, meeting.ends_at = one.span.start, one.span.end
    meeting.head_start, meeting.checked_at, meeting.alerted = one.head_start, None, []
    for booking, spots in zip(request.together, placements, strict=True):
        booking.starts_at, booking.ends_at = span.start, span.end
        booking.rule_id = booking.rule_id if gives_back else rule.id
        booking.claimed_at = None
        task_schedule.schedule_device_removal(booking, booking.kept_devices)
        # When time is given back, a seat that is displaced stays so until one frees up.
        if not gives_back or booking.state in HOLDING:
            transitions.confirm(booking, spots)
        transitions.log_new_time(actor, booking, old)
    waiting_list.serve(old)
    return request.together
