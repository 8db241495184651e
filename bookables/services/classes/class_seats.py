"""Gives a class's newcomers their desktops, and seats on the dates that it already has.

The seats come under the teacher's rule, and no forbid time applies.
"""

from collections.abc import Callable, Sequence

from bookables import clock
from bookables.core.admission import StartKind
from bookables.core.i18n import _
from bookables.core.lifecycle import booking_times
from bookables.core.messages import Message
from bookables.db import db, fetch_all, require_writing, writing
from bookables.errors import Conflict
from bookables.models.bookings import Booking
from bookables.models.courses import Course, Meeting, MemberSource, Series
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.services.base import events
from bookables.services.base.site import get_site
from bookables.services.bookings.seat_reservation import Reservation
from bookables.services.capacity.seat_request import Request
from bookables.services.classes import members
from bookables.services.desktops import deleted_desktops
from bookables.services.people import teaching
from bookables.services.series import dates, new_series, series_lookup
from bookables.services.series.dates import Consent, PlannedDate
from bookables.services.series.new_series import SeriesResult


def add_seats(
    actor: User,
    course_id: int,
    consent: Consent | None,
    username: str | None = None,
    meeting_id: int | None = None,
) -> SeriesResult:
    """Gives each member a desktop, and a seat on each date to come, or only previews that.

    Seats that were given back, and members who were removed, are left alone unless `username`
    names that one person. `meeting_id` limits it to one date.
    """

    def get_course() -> Course:
        return teaching.get_taught_course(actor, course_id)

    course = get_course()
    only = [members.get_member(course, username).person] if username else None
    previewed = preview(course, only, meeting_id)
    if consent is None:
        return SeriesResult(previewed)
    if previewed:
        dates.require_bookable_date(previewed, consent)
    with writing(in_parts=True):
        course = get_course()
        if username and members.get_member(course, username).removed:
            enrol(actor, course, only or (), MemberSource.TEACHER)
        members.create_desktops(course, dates.spans_of(previewed), lacking_desktops(course, only))
    results, owners = book(actor, get_course, previewed, consent, only)
    with writing():
        for owner_id in sorted(owners):
            notice = Message("class.seated", course=course.name)
            events.notify(owner_id, "confirmed", notice, path=events.class_path(course.id))
    return SeriesResult(results)


def lacking_desktops(course: Course, only: Sequence[User] | None) -> list[User]:
    """Returns those of `only` who have no desktop in the class, or else all who are due one."""
    if only is None:
        return members.newcomers(course)
    owners = {desktop.owner_id for desktop in fetch_all(teaching.desktops_of(course))}
    return [user for user in only if user.id not in owners]


def open_dates(course: Course) -> list[Meeting]:
    """Returns the dates to which a seat can still be added."""
    now, grace = clock.now(), get_site().grace_seconds
    found = series_lookup.date_summaries(Series.course_id == course.id, Meeting.ends_at > now)
    return [
        entry.meeting
        for entry in found
        if not entry.meeting.left_out
        and now < booking_times(entry.meeting.booked_span, grace).shutdown
    ]


def preview(
    course: Course, only: Sequence[User] | None, meeting_id: int | None = None
) -> list[PlannedDate]:
    """Judges each date that lacks seats for `only`, who need not be members yet, or for all."""
    ahead = [meeting for meeting in open_dates(course) if meeting_id in (None, meeting.id)]
    people = lacking_desktops(course, only)
    kept = members.kept_desktops(course, people)
    spans = [meeting.booked_span for meeting in ahead]
    unsaved = members.preview_desktops(course, spans, [user for user in people if user not in kept])
    seated = _desktops(course, only)
    lacking = {
        meeting.id: [*_unseated(meeting, seated, only), *kept.values(), *unsaved]
        for meeting in ahead
    }
    wanted = [
        PlannedDate(meeting.day, meeting.span, meeting.head_start, meeting_id=meeting.id)
        for meeting in ahead
        if lacking[meeting.id]
    ]
    dates.check_size(len(wanted), len(people))
    return dates.preview(wanted, lambda one: _request(course, one, lacking[one.meeting_id or 0]))


def enrol(actor: User, course: Course, people: Sequence[User], source: MemberSource) -> None:
    """Makes these people members. One who was removed gets their kept desktop back."""
    require_writing()
    for desktop in members.kept_desktops(course, people).values():
        deleted_desktops.bring_back(actor, desktop.id)
    key = (
        "class_event.student_joined" if source is MemberSource.LINK else "class_event.student_added"
    )
    for user in people:
        members.set_enrolment(course, user, source)
        events.log(actor, Message(key, username=user.username, course=course.name), about=user)


def book(
    actor: User,
    get_course: Callable[[], Course],
    previewed: Sequence[PlannedDate],
    consent: Consent,
    only: Sequence[User] | None,
) -> tuple[list[PlannedDate], set[int]]:
    """Books the previewed seats, and returns each date's outcome and the ids of their owners.

    `get_course` is called under the lock for each date, and raises if the actor may not go on.
    """

    def request_for(one: PlannedDate) -> Request:
        course, meeting = get_course(), db.session.get_one(Meeting, one.meeting_id)
        desktops = _unseated(meeting, _desktops(course, only), only)
        if meeting.left_out or meeting.booked_span != one.booked_span or not desktops:
            raise Conflict(_("Someone else has just changed this date."))
        return _request(course, one, desktops)

    def save(one: PlannedDate, request: Request, reservation: Reservation) -> list[Booking]:
        meeting = db.session.get_one(Meeting, one.meeting_id)
        # The new seats have not been checked, so the date's readiness check is due again.
        meeting.checked_at = None
        return new_series.create_bookings(actor, request, reservation, meeting)

    return dates.book_dates(previewed, request_for, save, consent)


def _request(course: Course, one: PlannedDate, desktops: Sequence[Desktop]) -> Request:
    return Request(desktops, one.booked_span, StartKind.KEPT, organiser=course.teacher)


def _desktops(course: Course, only: Sequence[User] | None) -> list[Desktop]:
    if only is None:
        return members.member_desktops(course)
    owned = Desktop.owner_id.in_([user.id for user in only])
    return list(fetch_all(teaching.desktops_of(course).where(owned)))


def _unseated(
    meeting: Meeting, desktops: Sequence[Desktop], only: Sequence[User] | None
) -> list[Desktop]:
    """Returns those of the desktops that are to get a seat on this date.

    A displaced booking counts as a seat, because it is restored when one frees up. So does one
    that was given back, unless its owner is named in `only`.
    """
    bookings = series_lookup.bookings_of(meeting, series_lookup.ALL_STATES)
    skipped = {b.desktop_id for b in bookings if b.state in series_lookup.UNFINISHED}
    if only is None:
        skipped |= {booking.desktop_id for booking in bookings if booking.given_back}
    return [desktop for desktop in desktops if desktop.id not in skipped]
