"""Makes a class, adds dates to it, and books seats for its new members.

Each function takes the teacher's consent to a preview. Without one, it only returns the preview.
"""

from collections.abc import Sequence

from bookables import clock
from bookables.core.admission import StartKind
from bookables.core.lifecycle import booking_times
from bookables.core.messages import Message
from bookables.core.recurrence import WeeklyPattern
from bookables.db import db, writing
from bookables.errors import Conflict, Invalid
from bookables.models.bookings import Booking
from bookables.models.courses import Course, Meeting, Series
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.services.base import events
from bookables.services.base.site import get_site, zone_of
from bookables.services.bookings.seat_reservation import Reservation
from bookables.services.capacity.seat_request import Request
from bookables.services.classes import class_changes, members
from bookables.services.classes.class_changes import CourseDraft
from bookables.services.people import teaching
from bookables.services.series import dates, new_series, series_lookup
from bookables.services.series.dates import Consent, PlannedDate
from bookables.services.series.new_series import SeriesResult


def create(
    actor: User, draft: CourseDraft, pattern: WeeklyPattern, consent: Consent | None
) -> SeriesResult:
    teaching.require_teacher(actor)
    class_changes.check_draft(actor, draft, pattern)
    wanted = new_series.dates_of(pattern, zone_of(actor))
    previewed = _preview(class_changes.course_from_draft(actor, draft), wanted)
    if consent is None:
        return SeriesResult(previewed)
    made: list[int] = []

    def make_series() -> Series:
        class_changes.check_draft(actor, draft, pattern)
        db.session.add(course := class_changes.course_from_draft(actor, draft))
        db.session.flush()
        made.append(course.id)
        events.log(actor, Message("class_event.created", course=course.name), about=course.teacher)
        members.create_desktops(course, dates.spans_of(wanted))
        return Series(course=course)

    return new_series.book(
        actor, previewed, lambda d: _request_for(actor, made[0], d), consent, make_series
    )


def add_dates(
    actor: User, course_id: int, pattern: WeeklyPattern, consent: Consent | None
) -> SeriesResult:
    course = teaching.get_taught_course(actor, course_id)
    wanted = new_series.dates_of(pattern, zone_of(actor))
    previewed = _preview(course, wanted)
    if consent is None:
        return SeriesResult(previewed)

    def make_series() -> Series:
        members.create_desktops(
            teaching.get_taught_course(actor, course_id), dates.spans_of(wanted)
        )
        return Series(course_id=course_id)

    return new_series.book(
        actor, previewed, lambda d: _request_for(actor, course_id, d), consent, make_series
    )


def add_seats(
    actor: User,
    course_id: int,
    consent: Consent | None,
    username: str | None = None,
    meeting_id: int | None = None,
) -> SeriesResult:
    """Gives each member a desktop, and a seat on each date to come. No forbid time applies.

    Seats that were given back, and members who were removed, are left alone unless `username`
    names that one person. `meeting_id` limits it to one date.
    """
    course, now = teaching.get_taught_course(actor, course_id), clock.now()
    only = members.get_member(course, username).person if username else None
    ahead = [
        entry.meeting
        for entry in series_lookup.date_summaries(
            Series.course_id == course_id, Meeting.ends_at > now
        )
        if not entry.meeting.left_out and meeting_id in (None, entry.meeting.id)
    ]
    spans = [meeting.booked_span for meeting in ahead]
    unsaved, seated = members.preview_desktops(course, spans, only), members.member_desktops(course)
    lacking = {
        meeting.id: [*_unseated(meeting, seated, only), *unsaved]
        for meeting in ahead
        if now < booking_times(meeting.booked_span, get_site().grace_seconds).shutdown
    }
    wanted = [
        PlannedDate(meeting.day, meeting.span, meeting.head_start, meeting_id=meeting.id)
        for meeting in ahead
        if lacking.get(meeting.id)
    ]

    def request_of(one: PlannedDate, desktops: Sequence[Desktop]) -> Request:
        return Request(desktops, one.booked_span, StartKind.KEPT, organiser=course.teacher)

    previewed = dates.preview(wanted, lambda one: request_of(one, lacking[one.meeting_id or 0]))
    if consent is None:
        return SeriesResult(previewed)
    if previewed:
        dates.require_bookable_date(previewed, consent)
    with writing(in_parts=True):
        members.create_desktops(teaching.get_taught_course(actor, course_id), spans, only)

    def request_for(one: PlannedDate) -> Request:
        meeting = db.session.get_one(Meeting, one.meeting_id)
        desktops = _unseated(
            meeting, members.member_desktops(teaching.get_taught_course(actor, course_id)), only
        )
        if meeting.left_out or meeting.booked_span != one.booked_span or not desktops:
            raise Conflict("Someone else has just changed this date.")
        return request_of(one, desktops)

    def save(one: PlannedDate, request: Request, reservation: Reservation) -> list[Booking]:
        meeting = db.session.get_one(Meeting, one.meeting_id)
        # The new seats have not been checked, so the date's readiness check is due again.
        meeting.checked_at = None
        return new_series.create_bookings(actor, request, reservation, meeting)

    results, owners = dates.book_dates(previewed, request_for, save, consent)
    with writing():
        for owner_id in sorted(owners):
            notice = Message("class.seated", course=course.name)
            events.notify(owner_id, "confirmed", notice, path=events.class_path(course.id))
    return SeriesResult(results)


def _unseated(meeting: Meeting, desktops: Sequence[Desktop], only: User | None) -> list[Desktop]:
    """Returns the desktops that are to get a seat on this date: everyone's, or that of `only`.

    A displaced booking counts as a seat, because it is restored when one frees up.
    """
    bookings = series_lookup.bookings_of(meeting, series_lookup.ALL_STATES)
    skipped = {b.desktop_id for b in bookings if b.state in series_lookup.UNFINISHED}
    if only:
        desktops = [desktop for desktop in desktops if desktop.owner_id == only.id]
    else:
        skipped |= {booking.desktop_id for booking in bookings if booking.given_back}
    return [desktop for desktop in desktops if desktop.id not in skipped]


def _preview(course: Course, wanted: Sequence[PlannedDate]) -> list[PlannedDate]:
    desktops = members.preview_desktops(course, dates.spans_of(wanted))
    if course.id is not None:
        desktops += members.member_desktops(course)
    if not desktops:
        if course.id is not None and any(each.removed for each in members.members_of(course)):
            raise Conflict("Every member was removed. Add someone back under People and desktops.")
        raise Invalid({"group": "Nobody but the teachers is in the class's group."})
    dates.check_size(len(wanted), len(desktops))
    teacher = course.teacher
    return dates.preview(
        wanted, lambda one: Request(desktops, one.booked_span, StartKind.CHOSEN, organiser=teacher)
    )


def _request_for(actor: User, course_id: int, one: PlannedDate) -> Request:
    course = teaching.get_taught_course(actor, course_id)
    if not (desktops := members.member_desktops(course)):
        raise Conflict("The class no longer has any members.")
    return Request(desktops, one.booked_span, StartKind.CHOSEN, organiser=course.teacher)
