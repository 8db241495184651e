"""The months and terms that a report covers. Each begins at midnight in the site's zone."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from enum import StrEnum

from sqlalchemy import func, select

from bookables import clock
from bookables.core.i18n import _
from bookables.core.spans import Span
from bookables.core.wallclock import day_problem, format_date
from bookables.db import db
from bookables.errors import Invalid
from bookables.models.bookings import Booking
from bookables.services.base.site import get_site
from bookables.services.monitoring import terms

USUAL_PERIODS = 6
MOST_PERIODS = 36
DAY = timedelta(days=1)


class PeriodKind(StrEnum):
    MONTH = "month"
    TERM = "term"


@dataclass(frozen=True)
class Period:
    # This is a month such as "2027-03", or a term's id.
    key: str
    name: str
    first_day: date
    last_day: date

    @property
    def span(self) -> Span:
        zone, days = get_site().zone, (self.first_day, self.last_day + DAY)
        return Span(*(datetime.combine(day, time(), zone).astimezone(UTC) for day in days))


def between(kind: PeriodKind, first: str | None = None, last: str | None = None) -> list[Period]:
    """Returns the periods from the one whose key is `first` to `last`, with both included.

    By default the last is the latest that has begun, and the first is a few before it.
    """
    if kind is PeriodKind.MONTH:
        start = _month_number(first, "from") if first else None
        end = _month_number(last, "to") if last else max(start or 0, _month_of(clock.now()))
        return [_month(number) for number in _numbers(start, end)]
    known = _terms()
    start = _term_number(known, first, "from") if first else None
    begun = sum(term.span.start <= clock.now() for term in known)
    end = _term_number(known, last, "to") if last else max(start or 0, begun - 1)
    return [known[number] for number in _numbers(start, end)] if known else []


def choices(kind: PeriodKind, shown: list[Period]) -> list[Period]:
    """Returns all the terms, or the months since the first booking together with those shown."""
    if kind is PeriodKind.TERM:
        return _terms()
    now = clock.now()
    earliest = db.session.scalar(select(func.min(Booking.starts_at))) or now
    months = {*map(_month, range(_month_of(earliest), _month_of(now) + 1)), *shown}
    return sorted(months, key=lambda month: month.first_day)


def _numbers(start: int | None, end: int) -> range:
    numbers = range(max(0, end - USUAL_PERIODS + 1) if start is None else start, end + 1)
    if not numbers:
        raise Invalid({"to": _("The end of the report cannot be before its start.")})
    if len(numbers) > MOST_PERIODS:
        problem = _("Ask for at most %(most)s months or terms at a time.", most=MOST_PERIODS)
        raise Invalid({"to": problem})
    return numbers


def _terms() -> list[Period]:
    return [Period(str(t.id), t.name, t.first_day, t.last_day) for t in terms.all_terms()]


def _term_number(known: list[Period], key: str, field: str) -> int:
    for number, term in enumerate(known):
        if term.key == key:
            return number
    raise Invalid({field: _("There is no such term.")})


def _month_of(moment: datetime) -> int:
    """Returns the number of a moment's month. Months are numbered from January of the year 0."""
    local = moment.astimezone(get_site().zone)
    return local.year * 12 + local.month - 1


def _month_number(key: str, field: str) -> int:
    if not (found := re.fullmatch(r"([1-9]\d{3})-(0[1-9]|1[0-2])", key, re.ASCII)):
        raise Invalid({field: _("Give a month such as 2027-03.")})
    number = int(found[1]) * 12 + int(found[2]) - 1
    if problem := day_problem(_first_day(number)):
        raise Invalid({field: problem})
    return number


def _first_day(month_number: int) -> date:
    return date(month_number // 12, month_number % 12 + 1, 1)


def _month(number: int) -> Period:
    first = _first_day(number)
    return Period(
        f"{first:%Y-%m}", format_date(first, "LLL y"), first, _first_day(number + 1) - DAY
    )
