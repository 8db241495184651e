"""Books a new series."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from bookables.core.admission import Start
from bookables.core.outlook import Fit
from bookables.core.recurrence import Pattern
from bookables.core.wallclock import say_span
from bookables.db import db, writing
from bookables.errors import reject
from bookables.models.courses import Meeting, Series
from bookables.models.people import User
from bookables.services.base import events
from bookables.services.base.site import zone_of
from bookables.services.bookings import bookings
from bookables.services.bookings.seat_reservation import SeatReserver
from bookables.services.capacity.seat_request import Request
from bookables.services.series import closed_days, dates, series_lookup
from bookables.services.series.dates import Ask, Consent, PlannedDate


@dataclass(frozen=True)
class SeriesResult:
    dates: Sequence[PlannedDate]
    # None for a preview.
    series: Series | None = None

    @property
    def done(self) -> list[PlannedDate]:
        return [one for one in self.dates if one.done]


def dates_of(pattern: Pattern, zone: ZoneInfo) -> list[PlannedDate]:
    reject(pattern.problems())
    closed = closed_days.between(pattern.first_day, pattern.last_day)
    return [PlannedDate.at(day, pattern.hours, zone, closed) for day in pattern.days()]


def for_desktop(
    actor: User, desktop_id: int, pattern: Pattern, consent: Consent | None
) -> SeriesResult:
    """With no consent, a preview."""

    def ask(one: PlannedDate) -> Request:
        return Request([bookings.bookable(actor, desktop_id)], one.booked_span, Start.CHOSEN)

    bookings.bookable(actor, desktop_id)
    foreseen = dates.preview(dates_of(pattern, zone_of(actor)), ask)
    if consent is None:
        return SeriesResult(foreseen)
    return book(actor, foreseen, ask, consent, lambda: Series(desktop_id=desktop_id))


def book(
    actor: User,
    foreseen: Sequence[PlannedDate],
    ask: Ask,
    consent: Consent,
    begin: Callable[[], Series],
) -> SeriesResult:
    """`begin` makes the series, and whatever `ask` needs, under the lock."""
    dates.require_some(foreseen, consent)
    with writing():
        series = begin()
        series.timezone = zone_of(actor).key
        db.session.add(series)
    owners: set[int] = set()

    def work(one: PlannedDate, usher: SeatReserver) -> None:
        made = take_seats(actor, ask(one), usher, lambda: _meeting(series, one))
        owners.update(made)

    outcome = SeriesResult(dates.carry_out(foreseen, ask, work, consent), series)
    with writing():
        for one in outcome.dates:
            if one.span and not one.done:
                _meeting(series, one).left_out = _why_left_out(one)
        if done := outcome.done:
            text = f"{series.name} is booked for {say_dates(done, series)}."
            events.log(actor, text.removesuffix("."), about=actor)
            series_lookup.tell(None, series, "confirmed", text, owners)
    return outcome


def take_seats(
    actor: User, request: Request, usher: SeatReserver, find_meeting: Callable[[], Meeting]
) -> set[int]:
    """Returns the owners."""
    made, meeting = bookings.create(actor, request, usher), find_meeting()
    for booking in made:
        booking.meeting, booking.course_id = meeting, meeting.series.course_id
    return {booking.owner_id for booking in made}


def say_dates(done: Sequence[PlannedDate], series: Series) -> str:
    first = min(one.span for one in done if one.span)
    words = f"{say_span(first, series.zone)} ({series.timezone})"
    return words if len(done) == 1 else f"{len(done)} dates, the first on {words}"


def _meeting(series: Series, one: PlannedDate) -> Meeting:
    assert one.span is not None
    meeting = Meeting(
        series=series, starts_at=one.span.start, ends_at=one.span.end, head_start=one.head_start
    )
    db.session.add(meeting)
    return meeting


def _why_left_out(one: PlannedDate) -> str:
    outlook = one.outlook
    if outlook.fit is Fit.SHORT:
        return f"Short by {outlook.short_by}. {outlook.detail}"
    return outlook.detail or "Left out when the series was booked."
