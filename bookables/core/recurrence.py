"""Weekly patterns of dates. They repeat in wall-clock time, also across a change of the clocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import islice

from dateutil.rrule import WEEKLY, rrule

from bookables.core.i18n import _
from bookables.core.spans import Span
from bookables.core.text import number_problem
from bookables.core.wallclock import Occurrence, day_problem, to_local, to_utc, to_utc_or_next

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
MAX_DATES = 200
# The longest head start, in minutes.
MAX_HEAD_START = 120


@dataclass(frozen=True, slots=True)
class MeetingHours:
    """The times of day of a series. An end that is before the start falls on the next day."""

    start: time
    end: time
    # The bookings begin this many minutes before `start`, so that the desktops have time to boot.
    head_start: int = 0
    # Which of the two is meant if a time occurs twice, because the clocks go back.
    occurrence: Occurrence | None = None

    def on(self, day: date, zone: tzinfo) -> Span:
        """Returns the span on that day, without the head start.

        Raises `ImpossibleTime` or `AmbiguousTime`.
        """
        last = day + timedelta(days=self.end < self.start)
        start, end = datetime.combine(day, self.start), datetime.combine(last, self.end)
        return Span(to_utc(start, zone, self.occurrence), to_utc(end, zone, self.occurrence))

    def problems(self) -> dict[str, str | None]:
        """Returns what is wrong with each field, with None for a valid one."""
        return {
            "end": _("The end must differ from the start.") if self.start == self.end else None,
            "head_start": number_problem(self.head_start, 0, MAX_HEAD_START),
        }


@dataclass(frozen=True, slots=True)
class WeeklyPattern:
    """The days and times at which a series meets."""

    # Monday is 0.
    weekdays: frozenset[int]
    first_day: date
    last_day: date
    hours: MeetingHours

    def days(self) -> list[date]:
        """Returns the pattern's dates. It stops at one more than a series may have, which is enough
        to tell that there are too many.
        """
        first, last = (datetime.combine(day, time()) for day in (self.first_day, self.last_day))
        rule = rrule(WEEKLY, first, until=last, byweekday=sorted(self.weekdays))
        return [moment.date() for moment in islice(rule, MAX_DATES + 1)]

    def problems(self) -> dict[str, str | None]:
        """Returns what is wrong with the pattern, by field. A valid field is None or absent."""
        found = self.hours.problems() | {
            "weekdays": None if self.weekdays else _("Choose at least one day of the week."),
            "first_day": day_problem(self.first_day),
            "last_day": day_problem(self.last_day),
        }
        if any(found.values()):
            return found
        if self.last_day < self.first_day:
            return {"last_day": _("This cannot be before the first day.")}
        if not (days := self.days()):
            return {"weekdays": _("None of these days falls between the first and the last day.")}
        if len(days) > MAX_DATES:
            return {
                "last_day": _(
                    "A series has at most %(max_dates)s dates. Choose an earlier day.",
                    max_dates=MAX_DATES,
                )
            }
        return {}


def each_week(first: Span, last_day: date, zone: tzinfo) -> Iterator[Span]:
    """Yields the span and its weekly repeats that start on or before `last_day`.

    If a repeat starts or ends at a time that occurs twice, it takes the longer span. If the clocks
    skip part of a repeat, it covers the rest, and if they skip all of it, it is left out. Raises
    `ImpossibleTime` for a repeat beyond the years that the site accepts.
    """
    start, end = to_local(first.start, zone), to_local(first.end, zone)
    # A span within a repeated hour can end at an earlier time of day than it starts.
    length = end - start if end > start else first.length
    for week, local in enumerate(rrule(WEEKLY, start, until=datetime.combine(last_day, time.max))):
        since = to_utc_or_next(local, zone, Occurrence.FIRST)
        until = to_utc_or_next(local + length, zone, Occurrence.SECOND)
        if week == 0:
            yield first
        elif since < until:
            yield Span(since, until)
