"""Expands the recurrence rules of an iCalendar file, with a limit on the work that it takes.

dateutil searches for a rule's next date until the year 9999, whatever end the rule has. For a rule
that never occurs, such as every 30 February, that takes seconds. So each rule is expanded in the
last years before 9999 that have the same calendar as the real ones, where the search soon ends.
"""

from calendar import isleap, weekday
from collections.abc import Iterator
from datetime import MAXYEAR, date, datetime, time
from functools import cache
from itertools import islice
from typing import Any

from dateutil.rrule import rrulestr

from bookables.core.i18n import _, format_number
from bookables.errors import BadFile

MAX_RULES = 200
MAX_RULE_LENGTH = 200
MAX_DATES = 20_000
# A step is about as much work as testing one day against a daily rule. This many take seconds.
MAX_STEPS = 1_500_000
_STEPS_A_YEAR = {"DAILY": 390, "WEEKLY": 80, "MONTHLY": 40, "YEARLY": 25}


class UnusableEvent(Exception):
    """One event cannot be used, for the reason that the text gives. The others still can."""


class RuleExpander:
    """Finds the dates of one file's rules from `first` to `last`, within the limits above."""

    def __init__(self, first: date, last: date) -> None:
        self._first, self._last = first, last
        self._rules = self._dates = self._steps = 0

    def dates(self, start: date, rule: Any) -> list[date]:
        """Returns the starts that the rule gives an event, each of the type of `start`."""
        _check(rule)
        self._rules += 1
        if self._rules > MAX_RULES:
            raise BadFile(_("The file has more than %(most)s repeating events.", most=MAX_RULES))
        found = [each for each in self._expand(start, rule) if _day(each) >= self._first]
        self._dates += len(found)
        if self._dates > MAX_DATES:
            most = format_number(MAX_DATES)
            raise BadFile(_("The file's events repeat on more than %(most)s dates.", most=most))
        return found

    def _expand(self, start: date, rule: Any) -> Iterator[date]:
        if _day(start) > self._last:
            return
        shift = _years_to_same_calendar(start.year, self._last.year)
        steps_a_year = _STEPS_A_YEAR[rule["FREQ"][0]] * (1 + len(rule.get("BYSETPOS", [])))
        most_years = MAXYEAR - shift - start.year + 1
        if self._steps + most_years * steps_a_year > MAX_STEPS:
            raise BadFile(
                _(
                    "The file's repeating events take more than %(most)s steps to work out. "
                    "Remove those that are not needed, or let them begin in a recent year.",
                    most=format_number(MAX_STEPS),
                )
            )
        endless = rule.copy()
        count, until = (endless.pop(part, [None])[0] for part in ("COUNT", "UNTIL"))
        shifted = datetime.combine(_day(start).replace(year=start.year + shift), time())
        candidates = rrulestr(endless.to_ical().decode(), dtstart=shifted)
        # Some programs write a count of 0 or -1 for a rule that has no end.
        count = count if count and count > 0 else None
        years = most_years
        for number, moment in enumerate(islice(candidates, count), 1):
            day = moment.date()
            is_past_last = (day.year - shift, day.month, day.day) > self._last.timetuple()[:3]
            each = start if is_past_last else start.replace(day.year - shift, day.month, day.day)
            is_over = is_past_last or (until and _is_after(each, until))
            if not is_over:
                yield each
            if is_over or number == count:
                years = day.year - shifted.year + 1
                break
        self._steps += years * steps_a_year


def _check(rule: Any) -> None:
    within_a_day = {"HOURLY", "MINUTELY", "SECONDLY"} & set(rule.get("FREQ", []))
    if within_a_day or {"BYHOUR", "BYMINUTE", "BYSECOND"} & set(rule):
        raise UnusableEvent(_("It repeats within a day."))
    # With such an interval, expanding the rule would never end.
    if any(step < 1 for step in rule.get("INTERVAL", [])):
        raise UnusableEvent(_("Its RRULE has an interval below 1."))
    if len(rule.to_ical()) > MAX_RULE_LENGTH:
        raise UnusableEvent(
            _("Its RRULE is longer than %(most)s characters.", most=MAX_RULE_LENGTH)
        )
    # dateutil also knows BYEASTER, but Easter falls on other days in the shifted years.
    if "FREQ" not in rule or "BYEASTER" in rule:
        raise UnusableEvent(_("Its %(line)s cannot be read.", line="RRULE"))


@cache
def _years_to_same_calendar(first: int, last: int) -> int:
    """Returns the most years by which this range can be shifted without changing its calendar.

    There always is such a shift, because the calendar repeats every 400 years.
    """

    def layout(year: int) -> tuple[bool, int]:
        return isleap(year), weekday(year, 1, 1)

    # The weeks at both ends of the range extend into the years around it.
    years = range(first - 1, last + 2)
    shifts = range(MAXYEAR - years[-1], -1, -1)
    return next(n for n in shifts if all(layout(year) == layout(year + n) for year in years))


def _day(start: date) -> date:
    return start.date() if isinstance(start, datetime) else start


def _is_after(start: date, until: date) -> bool:
    """Compares a start with a rule's UNTIL, which programs write with or without a time or zone."""
    if not isinstance(until, datetime):
        return _day(start) > until
    moment = start if isinstance(start, datetime) else datetime.combine(start, time())
    if moment.tzinfo and until.tzinfo:
        return moment > until
    return moment.replace(tzinfo=None) > until.replace(tzinfo=None)
