"""Makes a class, and adds dates to it.

Each function takes the teacher's consent to a preview. Without one, it only returns the preview.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from bookables.core.admission import StartKind
from bookables.core.forecast import Fit, Forecast
from bookables.core.i18n import _
from bookables.core.messages import Message
from bookables.core.recurrence import WeeklyPattern
from bookables.db import db, writing
from bookables.errors import Conflict
from bookables.models.courses import Course, MemberSource, Series
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.services.base import events
from bookables.services.base.site import zone_of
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
    unsaved, spans = class_changes.course_from_draft(actor, draft), dates.spans_of(wanted)
    people = teaching.members(unsaved.group, unsaved.teachers)
    people += class_changes.students_of(draft, unsaved)
    desktops = members.preview_desktops(unsaved, spans, list(dict.fromkeys(people)))
    previewed = _preview(unsaved, wanted, desktops)
    if consent is None:
        return SeriesResult(previewed)
    made: list[int] = []

    def make_series() -> Series:
        class_changes.check_draft(actor, draft, pattern)
        db.session.add(course := class_changes.course_from_draft(actor, draft))
        db.session.flush()
        made.append(course.id)
        events.log(actor, Message("class_event.created", course=course.name), about=course.teacher)
        for student in class_changes.students_of(draft, course):
            members.set_enrolment(course, student, MemberSource.TEACHER)
        members.create_desktops(course, spans, members.newcomers(course))
        return Series(course=course)

    if not desktops:
        return _save_without_seats(actor, previewed, consent, make_series)
    return new_series.book(
        actor, previewed, lambda d: _request_for(actor, made[0], d), consent, make_series
    )


def add_dates(
    actor: User, course_id: int, pattern: WeeklyPattern, consent: Consent | None
) -> SeriesResult:
    course = teaching.get_taught_course(actor, course_id)
    wanted = new_series.dates_of(pattern, zone_of(actor))
    spans = dates.spans_of(wanted)
    desktops = members.preview_desktops(course, spans, members.newcomers(course))
    desktops += members.member_desktops(course)
    previewed = _preview(course, wanted, desktops)
    if consent is None:
        return SeriesResult(previewed)

    def make_series() -> Series:
        course = teaching.get_taught_course(actor, course_id)
        members.create_desktops(course, spans, members.newcomers(course))
        return Series(course_id=course_id)

    if not desktops:
        return _save_without_seats(actor, previewed, consent, make_series)
    return new_series.book(
        actor, previewed, lambda d: _request_for(actor, course_id, d), consent, make_series
    )


def _preview(
    course: Course, wanted: Sequence[PlannedDate], desktops: Sequence[Desktop]
) -> list[PlannedDate]:
    """Judges each date. A class with no students is judged as if it had one.

    Seats that are added later skip the forbid time, so its dates must keep to the rule now.
    """
    teacher = course.teacher
    judged = desktops or members.preview_desktops(course, dates.spans_of(wanted), [teacher])
    dates.check_size(len(wanted), len(judged))
    previewed = dates.preview(
        wanted, lambda one: Request(judged, one.booked_span, StartKind.CHOSEN, organiser=teacher)
    )
    if course.id is None:
        return previewed
    # A date that holds no seats clashes with no booking, so the preview has not seen it.
    own = series_lookup.date_summaries(Series.course_id == course.id)
    empty = [entry.meeting.booked_span for entry in own if entry.is_ahead and not entry.states]
    clash = Forecast(Fit.REFUSED, _("The class is already booked for part of that time."))
    return [
        replace(one, forecast=clash)
        if one.forecast.is_possible and any(map(one.booked_span.overlaps, empty))
        else one
        for one in previewed
    ]


def _save_without_seats(
    actor: User,
    previewed: Sequence[PlannedDate],
    consent: Consent,
    make_series: Callable[[], Series],
) -> SeriesResult:
    """Saves the dates of a class that has no students yet. Each student brings their own seats."""
    dates.require_bookable_date(previewed, consent)
    results = [replace(one, done=consent.takes(one)) for one in previewed]
    with writing():
        series = make_series()
        series.timezone = zone_of(actor).key
        db.session.add(series)
        for one in results:
            if one.done:
                new_series.add_meeting(series, one)
            elif one.span:
                new_series.skip_date(series, one)
    return SeriesResult(results, series)


def _request_for(actor: User, course_id: int, one: PlannedDate) -> Request:
    course = teaching.get_taught_course(actor, course_id)
    if not (desktops := members.member_desktops(course)):
        raise Conflict(_("The class no longer has any members."))
    return Request(desktops, one.booked_span, StartKind.CHOSEN, organiser=course.teacher)
