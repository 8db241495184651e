"""Reads closed days from an iCalendar file."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any

from bookables import clock
from bookables.errors import BadFile
from bookables.services.base.site import get_site
from bookables.services.base.text_files import decode
from bookables.services.series.closed_days import LONGEST_CLOSURE, days_from

YEARS_AHEAD = 5
MAX_EVENTS = 5000
# Expanding a recurrence rule takes time for every date since its start, however long ago that was.
MAX_RECURRENCE_RULES = 200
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

    zone = get_site().zone
    today = clock.now().astimezone(zone).date()
    horizon = date(today.year + YEARS_AHEAD, 12, 31)
    # Some programs fold a line between the bytes of one UTF-8 character.
    text, note = decode(re.sub(rb"\r?\n[ \t](?=[\x80-\xbf])", b"", data))
    days: dict[date, str] = {}
    timed = Counter[str]()
    for calendar in _calendars(text):
        try:
            events = recurring_ical_events.of(calendar).between(today, horizon + _DAY)
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
            raise BadFile(f"An event's dates cannot be read: {str(error)[:200]}") from None
        for event in events:
            if str(event.get("STATUS", "")).upper() == "CANCELLED":
                continue
            first, last = _whole_days(event, zone)
            if last < first:
                timed[_name(event)] += 1
            elif (last - first).days >= LONGEST_CLOSURE:
                raise BadFile(f"“{_name(event)}” lasts more than {LONGEST_CLOSURE} days.")
            for day in days_from(max(first, today), min(last, horizon)):
                days.setdefault(day, _name(event))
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
    try:
        calendars: list[Any] = Calendar.from_ical(text.strip(), multiple=True)
    except (ValueError, TypeError, KeyError, AttributeError, IndexError, OSError) as error:
        raise BadFile(f"This is not valid iCalendar: {str(error)[:200]}") from None
    events = [event for calendar in calendars for event in calendar.walk("VEVENT")]
    if sum("RRULE" in event for event in events) > MAX_RECURRENCE_RULES:
        raise BadFile(f"The file has more than {MAX_RECURRENCE_RULES} repeating events.")
    for number, event in enumerate(events):
        _check(event)
        # Events without a UID would be treated as revisions of one event.
        event.setdefault("UID", f"event-{number}")
    return calendars


def _check(event: Any) -> None:
    """Refuses an event whose dates cannot be read, or whose recurrence rule cannot be used."""
    broken = {name for name, _ in event.errors} & {
        "DTSTART",
        "DTEND",
        "DURATION",
        "RRULE",
        "EXDATE",
    }
    if broken or "DTSTART" not in event:
        raise BadFile(f"The {min(broken, default='DTSTART')} of “{_name(event)}” cannot be read.")
    rules = event.get("RRULE", [])
    for rule in rules if isinstance(rules, list) else [rules]:
        # With such an interval, expanding the rule would never end.
        if any(step < 1 for step in rule.get("INTERVAL", [])):
            raise BadFile(f"The RRULE of “{_name(event)}” has an interval below 1.")
        within_a_day = {"HOURLY", "MINUTELY", "SECONDLY"} & set(rule.get("FREQ", []))
        if within_a_day or {"BYHOUR", "BYMINUTE", "BYSECOND"} & set(rule):
            raise BadFile(f"“{_name(event)}” repeats within a day, so it is not a closed day.")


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
