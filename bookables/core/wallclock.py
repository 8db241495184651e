"""Between people's clocks and UTC."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta, tzinfo
from enum import StrEnum

from bookables.core.spans import Span

# Far enough from the ends of `datetime` that no sum of a time and a limit overflows.
EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
LATEST = datetime(2200, 1, 1, tzinfo=UTC)


class Occurrence(StrEnum):
    FIRST = "first"
    SECOND = "second"


class ImpossibleTime(ValueError):
    pass


class AmbiguousTime(ValueError):
    pass


def day_problem(day: date) -> str | None:
    within = EARLIEST.year <= day.year < LATEST.year
    return None if within else f"Choose a year from {EARLIEST.year} to {LATEST.year - 1}."


def check_range(moment: datetime) -> None:
    if problem := day_problem(moment):
        raise ImpossibleTime(problem)


def to_utc(local: datetime, zone: tzinfo, occurrence: Occurrence | None = None) -> datetime:
    check_range(local)
    first, second = (local.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    words = f"{local:%H:%M} on {local.day} {local:%B %Y}"
    if first > second:
        raise ImpossibleTime(f"{words} does not exist in {zone}: the clocks go forward then.")
    if first < second and occurrence is None:
        raise AmbiguousTime(f"{words} happens twice in {zone}: the clocks go back. Which one?")
    return second if occurrence is Occurrence.SECOND else first


def to_local(moment: datetime, zone: tzinfo) -> datetime:
    """The reading of a wall clock, with no offset."""
    return moment.astimezone(zone).replace(tzinfo=None)


def clock_changes(window: Span, zone: tzinfo) -> Iterator[tuple[datetime, timedelta]]:
    """Each moment at which the zone's offset changes, and by how much."""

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


def say_clock(moment: datetime, zone: tzinfo) -> str:
    local = moment.astimezone(zone)
    repeated = local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset()
    return f"{local:%H:%M %Z}" if repeated else f"{local:%H:%M}"


def say_moment(moment: datetime, zone: tzinfo) -> str:
    local = moment.astimezone(zone)
    return f"{local:%a} {local.day} {local:%b}, {say_clock(moment, zone)}"


def say_span(span: Span, zone: tzinfo) -> str:
    same_day = span.start.astimezone(zone).date() == span.end.astimezone(zone).date()
    if same_day:
        return f"{say_moment(span.start, zone)}–{say_clock(span.end, zone)}"
    return f"{say_moment(span.start, zone)} – {say_moment(span.end, zone)}"


def say_minutes(minutes: float) -> str:
    hours, rest = divmod(round(minutes), 60)
    if not hours:
        return f"{rest} min"
    return f"{hours} h {rest} min" if rest else f"{hours} h"
