"""Converts between people's local times and UTC, and formats times for messages."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta, tzinfo
from enum import StrEnum
from functools import lru_cache

from babel import dates

from bookables.core.i18n import _, current_language, pgettext
from bookables.core.spans import Span

# The site accepts only times in this range. It is so far from the limits of `datetime` that adding
# any of the site's durations cannot overflow.
EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
LATEST = datetime(2200, 1, 1, tzinfo=UTC)


class Occurrence(StrEnum):
    """Which of the two is meant when a local time occurs twice, because the clocks go back."""

    FIRST = "first"
    SECOND = "second"


class ImpossibleTime(ValueError):
    pass


class AmbiguousTime(ValueError):
    pass


def day_problem(day: date) -> str | None:
    """Returns a message if the day is outside the years that the site accepts, or else None."""
    within = EARLIEST.year <= day.year < LATEST.year
    return (
        None
        if within
        else _(
            "Choose a year from %(first)s to %(last)s.", first=EARLIEST.year, last=LATEST.year - 1
        )
    )


def check_range(moment: datetime) -> None:
    if problem := day_problem(moment):
        raise ImpossibleTime(problem)


def to_utc(local: datetime, zone: tzinfo, occurrence: Occurrence | None = None) -> datetime:
    """Converts a local time that has no offset to UTC.

    Raises `ImpossibleTime` if the clocks skip that time or it is out of range, and `AmbiguousTime`
    if it occurs twice and `occurrence` does not say which is meant.
    """
    check_range(local)
    first, second = (local.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    if first == second:
        return first
    day = format_date(local.date(), pgettext("Unicode date pattern", "d MMMM y"))
    values = {"time": f"{local:%H:%M}", "day": day, "zone": zone}
    if first > second:
        raise ImpossibleTime(
            _(
                "%(time)s on %(day)s does not exist in %(zone)s: the clocks go forward then.",
                **values,
            )
        )
    if occurrence is None:
        raise AmbiguousTime(
            _(
                "%(time)s on %(day)s happens twice in %(zone)s: the clocks go back. Which one?",
                **values,
            )
        )
    return second if occurrence is Occurrence.SECOND else first


def to_local(moment: datetime, zone: tzinfo) -> datetime:
    """Returns what a wall clock in the zone shows at that moment, with no offset."""
    return moment.astimezone(zone).replace(tzinfo=None)


def occurrence_of(moment: datetime, zone: tzinfo) -> Occurrence | None:
    """Says which of the two the moment is if its local time occurs twice, and None otherwise."""
    local = moment.astimezone(zone)
    if local.replace(fold=0).utcoffset() == local.replace(fold=1).utcoffset():
        return None
    return Occurrence.SECOND if local.fold else Occurrence.FIRST


def to_utc_or_next(local: datetime, zone: tzinfo, occurrence: Occurrence) -> datetime:
    """Converts a local time to UTC. A time that the clocks skip gives the moment when they jump."""
    check_range(local)
    first, second = (local.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    if first > second:
        return next(clock_changes(Span(second, first), zone))[0]
    return to_utc(local, zone, occurrence)


def add_days(moment: datetime, days: float, zone: tzinfo) -> datetime:
    """Adds calendar days in the zone, so that the time of day is kept when the clocks change."""
    return (moment.astimezone(zone) + timedelta(days=days)).astimezone(UTC)


def clock_changes(window: Span, zone: tzinfo) -> Iterator[tuple[datetime, timedelta]]:
    """Yields each moment at which the zone's offset changes, with the size of the change."""

    def offset(moment: datetime) -> timedelta:
        return moment.astimezone(zone).utcoffset() or timedelta()

    step, day = timedelta(minutes=15), timedelta(days=1)
    moment = window.start.replace(minute=0, second=0, microsecond=0)
    while moment < window.end:
        if offset(moment) == offset(moment + day):
            moment += day
            continue
        moment += step
        if shift := offset(moment) - offset(moment - step):
            yield moment, shift


def format_clock(moment: datetime, zone: tzinfo, *, seconds: bool = False) -> str:
    """Formats a time of day, as "14:30". A time that occurs twice gets the zone's abbreviation."""
    local = moment.astimezone(zone)
    time_of_day = f"{local:%H:%M:%S}" if seconds else f"{local:%H:%M}"
    return f"{time_of_day} {local:%Z}" if occurrence_of(moment, zone) else time_of_day


def format_day(day: date, today: date) -> str:
    """Formats a day, as "Mon 7 Jan". A day in another year than `today` also shows its year."""
    words = format_date(day, pgettext("Unicode date pattern", "EEE d MMM"))
    return words if day.year == today.year else f"{words} {day.year}"


def format_date(day: date, pattern: str) -> str:
    """Formats a day by a Unicode pattern such as "d MMMM y", with the current language's names."""
    return _format_date(day, pattern, current_language.get())


# A calendar or a long table shows the same few days hundreds of times.
@lru_cache(maxsize=2048)
def _format_date(day: date, pattern: str, language: str) -> str:
    return dates.format_date(day, pattern, language)


def format_moment(moment: datetime, zone: tzinfo, now: datetime, *, seconds: bool = False) -> str:
    """Formats a moment, as "Mon 7 Jan, 14:30", with its year if that is not the year of `now`."""
    day = format_day(moment.astimezone(zone).date(), now.astimezone(zone).date())
    return f"{day}, {format_clock(moment, zone, seconds=seconds)}"


def format_span(span: Span, zone: tzinfo, now: datetime) -> str:
    """Formats a span, as "Mon 7 Jan, 14:30–16:00". The end gets its own date if that differs."""
    same_day = span.start.astimezone(zone).date() == span.end.astimezone(zone).date()
    if same_day:
        return f"{format_moment(span.start, zone, now)}–{format_clock(span.end, zone)}"
    return f"{format_moment(span.start, zone, now)} – {format_moment(span.end, zone, now)}"


def format_minutes(minutes: float) -> str:
    """Formats a duration, as "1 h 30 min"."""
    hours, rest = divmod(round(minutes), 60)
    if not hours:
        return f"{rest} min"
    return f"{hours} h {rest} min" if rest else f"{hours} h"
