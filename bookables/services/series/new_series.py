"""Books a new weekly series, for one desktop or for a class."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from bookables.core.admission import StartKind
from bookables.core.forecast import Fit
from bookables.core.i18n import ENGLISH, current_language, in_language
from bookables.core.messages import Message
from bookables.core.recurrence import WeeklyPattern
from bookables.db import db, writing
from bookables.errors import raise_if_invalid
from bookables.models.bookings import Booking
from bookables.models.courses import Meeting, Series
from bookables.models.people import User
from bookables.services.base import events, wording
from bookables.services.base.site import zone_of
from bookables.services.bookings import booking_lookup, new_booking
from bookables.services.bookings.seat_reservation import Reservation
from bookables.services.capacity.seat_request import Request
from bookables.services.series import dates, series_lookup
from bookables.services.series.dates import Consent, PlannedDate, RequestFor


@dataclass(frozen=True)
class SeriesResult:
    dates: Sequence[PlannedDate]
    # A preview has no series.
    series: Series | None = None

    @property
    def done(self) -> list[PlannedDate]:
        return [one for one in self.dates if one.done]


def dates_of(pattern: WeeklyPattern, zone: ZoneInfo) -> list[PlannedDate]:
    """Returns the pattern's dates in this time zone, with the site's closed days marked."""
    raise_if_invalid(pattern.problems())
    return dates.on_days(pattern.days(), pattern.hours, zone)


def for_desktop(
    actor: User, desktop_id: int, pattern: WeeklyPattern, consent: Consent | None
) -> SeriesResult:
    """Books a series for one desktop. Without a consent, it only previews the dates."""

    def request_for(one: PlannedDate) -> Request:
        return Request(
            [booking_lookup.bookable(actor, desktop_id)], one.booked_span, StartKind.CHOSEN
        )

    booking_lookup.bookable(actor, desktop_id)
    previewed = dates.preview(dates_of(pattern, zone_of(actor)), request_for)
    if consent is None:
        return SeriesResult(previewed)
    return book(actor, previewed, request_for, consent, lambda: Series(desktop_id=desktop_id))


def book(
    actor: User,
    previewed: Sequence[PlannedDate],
    request_for: RequestFor,
    consent: Consent,
    make_series: Callable[[], Series],
) -> SeriesResult:
    """Saves a series, books the previewed dates that the consent covers, and sends the notices.

    `make_series` runs under the write lock. It makes the series, and any desktops that
    `request_for` needs.
    """
    dates.require_bookable_date(previewed, consent)
    with writing(in_parts=True):
        series = make_series()
        series.timezone = zone_of(actor).key
        db.session.add(series)

    def save(one: PlannedDate, request: Request, reservation: Reservation) -> list[Booking]:
        return create_bookings(actor, request, reservation, add_meeting(series, one))

    results, owners = dates.book_dates(previewed, request_for, save, consent)
    outcome = SeriesResult(results, series)
    with writing():
        for one in outcome.dates:
            if one.span and not one.done:
                skip_date(series, one)
        if done := outcome.done:
            first = min(one.span for one in done if one.span)
            values = {"name": series.name, "count": len(done), "span": first}
            events.log(actor, Message("series_event.booked", **values), about=_person_of(series))
            notice = Message("series.booked", **values)
            series_lookup.notify_people(None, series, "confirmed", notice, owners)
    return outcome


def create_bookings(
    actor: User, request: Request, reservation: Reservation, meeting: Meeting
) -> list[Booking]:
    """Saves the reserved seats as bookings of one date."""
    made = new_booking.create(actor, request, reservation)
    for booking in made:
        booking.meeting, booking.course_id = meeting, meeting.series.course_id
    return made


def _person_of(series: Series) -> User:
    """Returns the class's teacher, or the owner of the desktop whose series this is."""
    if series.course:
        return series.course.teacher
    assert series.desktop is not None
    return series.desktop.owner


def add_meeting(series: Series, one: PlannedDate) -> Meeting:
    assert one.span is not None
    meeting = Meeting(
        series=series, starts_at=one.span.start, ends_at=one.span.end, head_start=one.head_start
    )
    db.session.add(meeting)
    return meeting


def leave_out(meeting: Meeting, cause: Message) -> None:
    meeting.message = cause
    with in_language(ENGLISH):
        meeting.left_out = wording.word(cause, meeting.series.zone)


def skip_date(series: Series, one: PlannedDate) -> None:
    """Saves a date that was not booked, with the cause."""
    meeting, forecast = add_meeting(series, one), one.forecast
    leave_out(meeting, _cause(one))
    # The forecast says more, but it is in the language of whoever booked.
    if forecast.detail and current_language.get() == ENGLISH:
        shortage = f"Short by {forecast.short_by}. " if forecast.fit is Fit.SHORT else ""
        meeting.left_out = shortage + forecast.detail


def _cause(one: PlannedDate) -> Message:
    if one.forecast.fit is Fit.CLOSED:
        return Message("series.closed_day", occasion=one.occasion)
    if one.forecast.fit is Fit.SHORT:
        return Message("series.short", count=one.forecast.short_by)
    return Message("series.not_ticked" if one.forecast.is_possible else "series.refused")
