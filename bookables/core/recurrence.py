"""Weekly patterns, in wall-clock time."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import islice

from dateutil.rrule import WEEKLY, rrule

from bookables.core.spans import Span
from bookables.core.text import number_problem
from bookables.core.wallclock import Occurrence, day_problem, to_local, to_utc

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
MOST_DATES = 200
LONGEST_HEAD_START = 120


@dataclass(frozen=True, slots=True)
class Hours:
    """An end before the start falls on the next day."""

    start: time
    end: time
    # Minutes by which the bookings begin before `start`.
    head_start: int = 0
    # Which is meant, of a time that happens twice.
    occurrence: Occurrence | None = None

    def on(self, day: date, zone: tzinfo) -> Span:
        """Raises `ImpossibleTime` or `AmbiguousTime`."""
        last = day + timedelta(days=self.end < self.start)
        start, end = datetime.combine(day, self.start), datetime.combine(last, self.end)
        return Span(to_utc(start, zone, self.occurrence), to_utc(end, zone, self.occurrence))

    def problems(self) -> dict[str, str | None]:
        return {
            "end": "The end must differ from the start." if self.start == self.end else None,
            "head_start": number_problem(self.head_start, 0, LONGEST_HEAD_START),
        }


@dataclass(frozen=True, slots=True)
class Pattern:
    # Monday is 0.
    weekdays: frozenset[int]
    first_day: date
    last_day: date
    hours: Hours

    def days(self) -> list[date]:
        """At most one more than may be booked."""
        first, last = (datetime.combine(day, time()) for day in (self.first_day, self.last_day))
        rule = rrule(WEEKLY, first, until=last, byweekday=sorted(self.weekdays))
        return [moment.date() for moment in islice(rule, MOST_DATES + 1)]

    def problems(self) -> dict[str, str | None]:
        found = self.hours.problems() | {
            "weekdays": None if self.weekdays else "Choose at least one day of the week.",
            "first_day": day_problem(self.first_day),
            "last_day": day_problem(self.last_day),
        }
        if any(found.values()):
            return found
        if self.last_day < self.first_day:
            return {"last_day": "This cannot be before the first day."}
        if not (days := self.days()):
            return {"weekdays": "None of these days falls between the first and the last day."}
        if len(days) > MOST_DATES:
            return {"last_day": f"A series has at most {MOST_DATES} dates. Choose an earlier day."}
        return {}


def each_week(first: Span, last_day: date, zone: tzinfo) -> Iterator[Span]:
    """Those that start by `last_day`. In a repeated hour, a later one covers both readings.

    Raises `ImpossibleTime`.
    """
    start, end = to_local(first.start, zone), to_local(first.end, zone)
    for week, local in enumerate(rrule(WEEKLY, start, until=datetime.combine(last_day, time.max))):
        if week == 0:
            yield first
        else:
            until = to_utc(local + (end - start), zone, Occurrence.SECOND)
            yield Span(to_utc(local, zone, Occurrence.FIRST), until)
