"""Reads closed days from an iCalendar file."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any

from bookables import clock, costly_requests
from bookables.errors import BadFile
from bookables.services.base.site import get_site
from bookables.services.base.text_files import decode
from bookables.services.series.calendar_repeats import RuleExpander
from bookables.services.series.closed_days import LONGEST_CLOSURE, days_from

YEARS_AHEAD = 5
MAX_EVENTS = 5000
MAX_LINES = 150_000
# This counts every date that is written in the file, such as each start, end and exception.
MAX_WRITTEN_DATES = 50_000
_DATE_PROPERTIES = {"DTSTART", "DTEND", "DURATION", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID"}
_USED_PROPERTIES = _DATE_PROPERTIES | {"UID", "SEQUENCE", "STATUS", "SUMMARY"}
_TIME_ZONE_EDGE = re.compile(r"(BEGIN|END)\b.*:\s*VTIMEZONE\b", re.IGNORECASE)
_DAY = timedelta(days=1)
_TIMED = "Events that do not last a whole day are left out"


@dataclass(frozen=True)
class Holidays:
    days: dict[date, str]
    # These tell the user what was guessed or left out.
    notes: list[str]


def read_holidays(data: bytes) -> Holidays:
    """Returns each day that an event covers completely, with the event's name.

    The days run from today to the end of the year that is `YEARS_AHEAD` years from now.
    """
    import recurring_ical_events

    costly_requests.admit()
    zone = get_site().zone
    today = clock.now().astimezone(zone).date()
    horizon = date(today.year + YEARS_AHEAD, 12, 31)
    # Some programs fold a line between the bytes of one UTF-8 character.
    text, note = decode(re.sub(rb"\r?\n[ \t](?=[\x80-\xbf])", b"", data))
    days: dict[date, str] = {}
    timed = Counter[str]()
    expander = RuleExpander(today - LONGEST_CLOSURE * _DAY, horizon + _DAY)
    for calendar in _calendars(text):
        try:
            for event in calendar.walk("VEVENT"):
                _replace_rules_with_dates(event, expander)
            events = recurring_ical_events.of(calendar).between(today, horizon + _DAY)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            raise BadFile(f"An event's dates cannot be read: {str(error)[:200]}") from None
        for event in events:
            if str(event.get("STATUS", "")).upper() == "CANCELLED":
                continue
            name, (first, last) = _name(event), _whole_days(event, zone)
            if last < first:
                timed[name] += 1
            elif (last - first).days >= LONGEST_CLOSURE:
                raise BadFile(f"“{name}” lasts more than {LONGEST_CLOSURE} days.")
            for day in days_from(max(first, today), min(last, horizon)):
                days.setdefault(day, name)
    notes = [note] if note else []
    if timed:
        notes.append(f"{_TIMED}: {timed.total()}, such as “{next(iter(timed))}”.")
    if not days:
        raise BadFile(f"No event lasts a whole day between today and the end of {horizon.year}.")
    return Holidays(dict(sorted(days.items())), notes)


def _calendars(text: str) -> list[Any]:
    from icalendar import Calendar

    upper_case = text.upper()
    if not upper_case.lstrip().startswith("BEGIN:VCALENDAR"):
        raise BadFile("This is not an iCalendar file: it must begin with BEGIN:VCALENDAR.", line=1)
    if not upper_case.rstrip().endswith("END:VCALENDAR"):
        raise BadFile("The file is cut short: it must end with END:VCALENDAR.")
    if upper_case.count("BEGIN:VEVENT") > MAX_EVENTS:
        raise BadFile(f"The file has more than {MAX_EVENTS:,} events.")
    text = re.sub(r"\n[ \t]", "", re.sub(r"\n+", "\n", text.strip()))
    if text.count("\n") > MAX_LINES:
        raise BadFile(f"The file has more than {MAX_LINES:,} lines.")
    if len(re.findall(r"[:,]\d{8}", text)) > MAX_WRITTEN_DATES:
        raise BadFile(f"The file lists more than {MAX_WRITTEN_DATES:,} dates.")
    try:
        calendars: list[Any] = Calendar.from_ical(_without_time_zones(text), multiple=True)
        events = [event for calendar in calendars for event in calendar.walk("VEVENT")]
    except (ValueError, TypeError, LookupError, AttributeError, OSError, RecursionError) as error:
        raise BadFile(f"This is not valid iCalendar: {str(error)[:200]}") from None
    for number, event in enumerate(events):
        _check(event)
        # Events without a UID would be treated as revisions of one event.
        event.setdefault("UID", f"event-{number}")
        # An event is copied for each of its dates, so it keeps only what is needed.
        for unused in set(event) - _USED_PROPERTIES:
            del event[unused]
        event["SUMMARY"], event.subcomponents = _name(event), []
    return calendars


def _without_time_zones(text: str) -> str:
    """Removes the file's own definitions of time zones.

    Their recurrence rules would be expanded without any limit, and kept for later files. icalendar
    knows the IANA and Windows zones by name, and takes a time in any other zone as it is written.
    """
    kept, is_inside = [], False
    for line in text.split("\n"):
        if edge := _TIME_ZONE_EDGE.match(line):
            is_inside = edge[1].upper() == "BEGIN"
        elif not is_inside:
            kept.append(line)
    return "\n".join(kept)


def _replace_rules_with_dates(event: Any, expander: RuleExpander) -> None:
    rules = event.pop("RRULE", [])
    for rule in rules if isinstance(rules, list) else [rules]:
        if dates := expander.dates(_name(event), event["DTSTART"].dt, rule):
            event.add("RDATE", dates)


def _check(event: Any) -> None:
    """Refuses an event whose dates cannot be read."""
    broken = {name for name, _ in event.errors} & _DATE_PROPERTIES
    if broken or "DTSTART" not in event:
        raise BadFile(f"The {min(broken, default='DTSTART')} of “{_name(event)}” cannot be read.")


def _name(event: Any) -> str:
    words = " ".join(str(event.get("SUMMARY", "")).split())
    return "".join(filter(str.isprintable, words))[:120] or "Closed"


def _whole_days(event: Any, zone: tzinfo) -> tuple[date, date]:
    """Returns the first and last day that the event covers completely. DTEND is exclusive.

    If it covers no whole day, the last is before the first.
    """
    start, end = event["DTSTART"].dt, event["DTEND"].dt
    if not (isinstance(start, datetime) and isinstance(end, datetime)):
        start, end = (d.date() if isinstance(d, datetime) else d for d in (start, end))
        return start, max(start, end - _DAY)
    # Outlook writes whole days as midnight to midnight in the author's zone.
    if start.time() != time() and start.tzinfo and end.tzinfo:
        start, end = start.astimezone(zone), end.astimezone(zone)
    first = start.date() if start.time() == time() else start.date() + _DAY
    return first, (end + timedelta(minutes=1)).date() - _DAY
