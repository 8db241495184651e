"""Finds the events of an iCalendar file that could close the site, and why the others cannot."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo
from enum import StrEnum
from typing import Any

from bookables import clock, costly_requests
from bookables.core.i18n import _
from bookables.errors import BadFile, Invalid
from bookables.services.base.site import get_site
from bookables.services.series import calendar_files
from bookables.services.series.calendar_files import FileEvent, name_of
from bookables.services.series.calendar_repeats import RuleExpander, UnusableEvent
from bookables.services.series.closed_days import LONGEST_CLOSURE, days_from
from bookables.services.series.whole_days import DAY, day_after, whole_days

YEARS_AHEAD = 5
# Each event has its own list of days, so this keeps a small file from filling the memory.
MAX_DAYS = 100_000


class SkipCause(StrEnum):
    """Why an event closes no day. Those that most need a look come first."""

    UNUSABLE = "unusable"
    TIMED = "timed"
    CANCELLED = "cancelled"
    OUT_OF_RANGE = "out_of_range"


@dataclass(frozen=True)
class Holiday:
    """An event that fills at least one day. A repeating event is one holiday."""

    # This is the event's place in the file, from 1.
    number: int
    name: str
    # Each day has its own name, since one date of a repeating event can be renamed.
    days: dict[date, str]

    @property
    def stretches(self) -> list[tuple[date, date]]:
        """The first and last day of each unbroken run of its days."""
        firsts = [day for day in self.days if day - DAY not in self.days]
        lasts = [day for day in self.days if day + DAY not in self.days]
        return list(zip(firsts, lasts, strict=True))


@dataclass(frozen=True)
class SkippedEvent:
    name: str
    day: date | None
    cause: SkipCause
    reason: str


@dataclass(frozen=True)
class Holidays:
    events: list[Holiday]
    skipped: list[SkippedEvent]
    # These tell the user what was guessed.
    notes: list[str]

    def chosen(self, keys: Collection[str] | None) -> list[Holiday]:
        """Returns the events with these numbers or names. With None, it returns them all."""
        if keys is None:
            return self.events
        wanted = {key.strip().casefold(): key for key in keys}
        known = {key for event in self.events for key in _keys(event)}
        if unknown := [given for key, given in wanted.items() if key not in known]:
            problem = _("The file has no whole-day event “%(name)s” to come.", name=unknown[0][:40])
            raise Invalid({"event": problem})
        return [event for event in self.events if not wanted.keys().isdisjoint(_keys(event))]


def days_of(events: Iterable[Holiday]) -> dict[date, str]:
    """Returns the events' days. Where two share a day, the file's first gives the name."""
    backwards = sorted(events, key=lambda event: -event.number)
    return {day: name for event in backwards for day, name in event.days.items()}


def read_holidays(data: bytes) -> Holidays:
    """Reads a calendar for this site, as of today."""
    costly_requests.admit()
    zone = get_site().zone
    return find_holidays(data, zone, clock.now().astimezone(zone).date())


def find_holidays(data: bytes, zone: tzinfo, today: date) -> Holidays:
    """Returns the events from today to the end of the year that is `YEARS_AHEAD` years from now."""
    file_events, note = calendar_files.read_events(data)
    reader = _EventReader(zone, today)
    holidays: dict[object, Holiday] = {}
    skipped, total = [], 0
    for number, event in enumerate(file_events, 1):
        found = reader.read(number, event)
        if isinstance(found, SkippedEvent):
            skipped.append(found)
            continue
        holidays.setdefault(tuple(found.days.items()), found)
        if (total := total + len(found.days)) > MAX_DAYS:
            raise BadFile(_("The file's events cover too many days. Remove those not needed."))
    skipped.sort(key=lambda event: list(SkipCause).index(event.cause))
    if not holidays:
        problem = _(
            "No event lasts a whole day between today and the end of %(year)s.",
            year=reader.horizon.year,
        )
        reasons = (f"“{event.name}”: {event.reason}" for event in skipped[:3])
        raise BadFile(" ".join([problem, *reasons]))
    by_date = sorted(holidays.values(), key=lambda holiday: min(holiday.days))
    return Holidays(by_date, skipped, [note] if note else [])


class _EventReader:
    def __init__(self, zone: tzinfo, today: date) -> None:
        self._zone, self._today = zone, today
        self.horizon = date(today.year + YEARS_AHEAD, 12, 31)
        self._expander = RuleExpander(today - LONGEST_CLOSURE * DAY, self.horizon + DAY)

    def read(self, number: int, event: FileEvent) -> Holiday | SkippedEvent:
        name, start = name_of(event.main), None
        zones = [event.zone, self._zone] if event.zone else [self._zone]
        try:
            for component in event.components:
                _check(component)
            start = event.main["DTSTART"].dt
            start = start.date() if isinstance(start, datetime) else start
            dates = self._dates(event, zones)
            held = [each for each in dates if str(each.get("STATUS", "")).upper() != "CANCELLED"]
            spans = [(name_of(each), span) for each in held if (span := _span(each, zones))]
        except UnusableEvent as unusable:
            return SkippedEvent(name, start, SkipCause.UNUSABLE, str(unusable))
        except calendar_files.PARSE_ERRORS:
            return SkippedEvent(name, start, SkipCause.UNUSABLE, _("Its dates cannot be read."))
        if days := self._days(spans):
            return Holiday(number, days[min(days)], days)
        if dates and not held:
            return SkippedEvent(name, start, SkipCause.CANCELLED, _("It is cancelled."))
        if held and not spans:
            return SkippedEvent(name, start, SkipCause.TIMED, _("It does not last a whole day."))
        reason = _("It is after the end of %(year)s.", year=self.horizon.year)
        if start <= self.horizon:
            reason = _("It has no day from today on.")
        return SkippedEvent(name, start, SkipCause.OUT_OF_RANGE, reason)

    def _dates(self, event: FileEvent, zones: Sequence[tzinfo]) -> list[Any]:
        """Returns a component for each time that the event takes place within the range."""
        import recurring_ical_events
        from icalendar import Calendar

        calendar = Calendar()
        for component in event.components:
            _end_on_a_day(component, zones)
            rules = component.pop("RRULE", [])
            for rule in rules if isinstance(rules, list) else [rules]:
                if dates := self._expander.dates(component["DTSTART"].dt, rule):
                    component.add("RDATE", dates)
            calendar.add_component(component)
        # The file's days can begin a day before the site's.
        first, after = self._today - DAY, self.horizon + DAY
        return list(recurring_ical_events.of(calendar).between(first, after))

    def _days(self, spans: Iterable[tuple[str, tuple[date, date]]]) -> dict[date, str]:
        days: dict[date, str] = {}
        for name, (first, last) in spans:
            for day in days_from(max(first, self._today), min(last, self.horizon)):
                days.setdefault(day, name)
        return dict(sorted(days.items()))


def _keys(event: Holiday) -> tuple[str, str]:
    return str(event.number), event.name.casefold()


def _check(component: Any) -> None:
    broken = {name for name, _error in component.errors} & calendar_files.DATE_PROPERTIES
    if broken or "DTSTART" not in component:
        raise UnusableEvent(_("Its %(line)s cannot be read.", line=min(broken, default="DTSTART")))


def _end_on_a_day(component: Any, zones: Sequence[tzinfo]) -> None:
    """Gives an event that starts on a date, with no time, an end of the same kind."""
    start = component["DTSTART"].dt
    if isinstance(start, datetime):
        return
    length, end = component.pop("DURATION", None), component.pop("DTEND", None)
    if end is None:
        after = start + (length.dt + timedelta(minutes=1) if length else DAY)
    else:
        after = day_after(end.dt, zones)
    if after < start - DAY:
        raise UnusableEvent(_("It ends before it starts."))
    component.add("DTEND", max(after, start + DAY))


def _span(component: Any, zones: Sequence[tzinfo]) -> tuple[date, date] | None:
    flags = (str(component.get(flag, "")).upper() for flag in calendar_files.ALL_DAY_FLAGS)
    is_flagged = not {"TRUE", "1"}.isdisjoint(flags)
    span = whole_days(component["DTSTART"].dt, component["DTEND"].dt, zones, is_flagged=is_flagged)
    if span and (span[1] - span[0]).days >= LONGEST_CLOSURE:
        raise UnusableEvent(_("It lasts more than %(most)s days.", most=LONGEST_CLOSURE))
    return span
