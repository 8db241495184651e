"""Makes a class, and books its dates and its newcomers' seats. With no consent, each previews."""

from collections.abc import Sequence

from bookables import clock
from bookables.core.admission import Start
from bookables.core.lifecycle import timeline
from bookables.core.recurrence import Pattern
from bookables.db import db, writing
from bookables.errors import Conflict, Invalid
from bookables.models.courses import Course, Meeting, Series
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.services.base import events
from bookables.services.base.site import get_site, zone_of
from bookables.services.bookings.seat_reservation import SeatReserver
from bookables.services.capacity.seat_request import Request
from bookables.services.classes import class_changes, members
from bookables.services.classes.class_changes import CourseDraft
from bookables.services.people import teaching
from bookables.services.series import dates, new_series, series_lookup
from bookables.services.series.dates import Consent, PlannedDate
from bookables.services.series.new_series import SeriesResult


def create(
    actor: User, draft: CourseDraft, pattern: Pattern, consent: Consent | None
) -> SeriesResult:
    teaching.require_teacher(actor)
    class_changes.reject_new(actor, draft, pattern)
    wished = new_series.dates_of(pattern, zone_of(actor))
    foreseen = _foresee(class_changes.drafted(actor, draft), wished)
    if consent is None:
        return SeriesResult(foreseen)
    made: list[int] = []

    def begin() -> Series:
        class_changes.reject_new(actor, draft, pattern)
        db.session.add(course := class_changes.drafted(actor, draft))
        db.session.flush()
        made.append(course.id)
        events.log(actor, f"Created the class {course.name}", about=course.teacher)
        members.equip(course, dates.spans_of(wished))
        return Series(course=course)

    return new_series.book(actor, foreseen, lambda d: _ask(actor, made[0], d), consent, begin)


def add_dates(
    actor: User, course_id: int, pattern: Pattern, consent: Consent | None
) -> SeriesResult:
    course = teaching.get_taught_course(actor, course_id)
    wished = new_series.dates_of(pattern, zone_of(actor))
    foreseen = _foresee(course, wished)
    if consent is None:
        return SeriesResult(foreseen)

    def begin() -> Series:
        members.equip(teaching.get_taught_course(actor, course_id), dates.spans_of(wished))
        return Series(course_id=course_id)

    return new_series.book(actor, foreseen, lambda d: _ask(actor, course_id, d), consent, begin)


def add_seats(actor: User, course_id: int, consent: Consent | None) -> SeriesResult:
    """Gives each member a desktop, and a seat on each date still to come. Needs no notice."""
    course, now = teaching.get_taught_course(actor, course_id), clock.now()
    ahead = [
        entry.meeting
        for entry in series_lookup.entries(Series.course_id == course_id, Meeting.ends_at > now)
        if not entry.meeting.left_out
    ]
    spans = [meeting.booked_span for meeting in ahead]
    imagined, seated = members.imagine(course, spans), members.seated(course)
    lacking = {
        meeting.id: [*_unseated(meeting, seated), *imagined]
        for meeting in ahead
        if now < timeline(meeting.booked_span, get_site().grace_seconds).shutdown
    }
    wished = [
        PlannedDate(meeting.day, meeting.span, meeting.head_start, meeting_id=meeting.id)
        for meeting in ahead
        if lacking.get(meeting.id)
    ]

    def request(one: PlannedDate, desktops: Sequence[Desktop]) -> Request:
        return Request(desktops, one.booked_span, Start.KEPT, organiser=course.teacher)

    foreseen = dates.preview(wished, lambda one: request(one, lacking[one.meeting_id or 0]))
    if consent is None:
        return SeriesResult(foreseen)
    if foreseen:
        dates.require_some(foreseen, consent)
    with writing():
        members.equip(teaching.get_taught_course(actor, course_id), spans)
    owners: set[int] = set()

    def ask(one: PlannedDate) -> Request:
        meeting = db.session.get_one(Meeting, one.meeting_id)
        desktops = _unseated(meeting, members.seated(teaching.get_taught_course(actor, course_id)))
        if meeting.left_out or meeting.booked_span != one.booked_span or not desktops:
            raise Conflict("Someone else has just changed this date.")
        return request(one, desktops)

    def work(one: PlannedDate, usher: SeatReserver) -> None:
        meeting = db.session.get_one(Meeting, one.meeting_id)
        owners.update(new_series.take_seats(actor, ask(one), usher, lambda: meeting))
        meeting.checked_at = None

    outcome = SeriesResult(dates.carry_out(foreseen, ask, work, consent))
    with writing():
        for owner_id in sorted(owners):
            text = f"You have a seat in {course.name}. Its dates are under Classes."
            events.notify(owner_id, "confirmed", text)
    return outcome


def _unseated(meeting: Meeting, desktops: Sequence[Desktop]) -> list[Desktop]:
    """A displaced seat is not asked for again, since it comes back by itself."""
    held = {booking.desktop_id for booking in series_lookup.bookings_of(meeting)}
    return [desktop for desktop in desktops if desktop.id not in held]


def _foresee(course: Course, wished: Sequence[PlannedDate]) -> list[PlannedDate]:
    desktops = members.imagine(course, dates.spans_of(wished))
    if course.id is not None:
        desktops += members.seated(course)
    if not desktops:
        raise Invalid({"group": "Nobody but the teachers is in the class's group."})
    dates.check_size(len(wished), len(desktops))
    teacher = course.teacher
    return dates.preview(
        wished, lambda one: Request(desktops, one.booked_span, Start.CHOSEN, organiser=teacher)
    )


def _ask(actor: User, course_id: int, one: PlannedDate) -> Request:
    course = teaching.get_taught_course(actor, course_id)
    if not (desktops := members.seated(course)):
        raise Conflict("The class no longer has any members.")
    return Request(desktops, one.booked_span, Start.CHOSEN, organiser=course.teacher)
