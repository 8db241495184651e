"""Parses an iCalendar file into its events, mending the slips that real calendars have."""

import re
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any

from bookables.core.i18n import _, format_number
from bookables.errors import BadFile
from bookables.services.base.text_files import decode

MAX_EVENTS = 5000
MAX_LINES = 150_000
# This counts every date that is written in the file, such as each start, end and exception.
MAX_WRITTEN_DATES = 50_000
DATE_PROPERTIES = {"DTSTART", "DTEND", "DURATION", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID"}
ALL_DAY_FLAGS = {
    "X-MICROSOFT-CDO-ALLDAYEVENT",
    "X-MICROSOFT-MSNCALENDAR-ALLDAYEVENT",
    "X-FUNAMBOL-ALLDAY",
}
PARSE_ERRORS = (ValueError, TypeError, LookupError, AttributeError, OverflowError, OSError)
_USED_PROPERTIES = DATE_PROPERTIES | ALL_DAY_FLAGS | {"UID", "SEQUENCE", "STATUS", "SUMMARY"}
_TIME_ZONE_EDGE = re.compile(r"(BEGIN|END)\b.*:\s*VTIMEZONE\b", re.IGNORECASE)
_EMPTY_DATE = re.compile(r"(DTEND|DURATION|RRULE|RDATE|EXDATE|RECURRENCE-ID)(;[^:]*)?:", re.I)
_START_OR_END = re.compile(
    r"(?P<name>DTSTART|DTEND)(?P<parameters>;.*)?:\s*(?P<day>\d{4}-?\d\d-?\d\d)"
    r"(T(?P<time>\d\d:?\d\d(:?\d\d)?))?(?P<utc>Z)?",
    re.IGNORECASE,
)
_VALUE_TYPE = re.compile(r";VALUE=[A-Z-]*", re.IGNORECASE)


@dataclass(frozen=True)
class FileEvent:
    """One event of a file. Its components are its revisions, and its dates that were moved."""

    components: list[Any]
    # This is the zone that the calendar names as its own.
    zone: tzinfo | None

    @property
    def main(self) -> Any:
        return min(self.components, key=lambda component: "RECURRENCE-ID" in component)


def read_events(data: bytes) -> tuple[list[FileEvent], str | None]:
    """Returns the events in the file's order, and a note if the encoding is a guess."""
    from icalendar import Calendar

    # Some programs fold a line between the bytes of one UTF-8 character.
    text, note = decode(re.sub(rb"\r?\n[ \t](?=[\x80-\xbf])", b"", data))
    lines = _without_time_zones(_checked_lines(text))
    mended = "\n".join(_mend(line) for line in lines if not _EMPTY_DATE.fullmatch(line))
    try:
        calendars = Calendar.from_ical(mended, multiple=True)
        return [event for calendar in calendars for event in _events_of(calendar)], note
    except (*PARSE_ERRORS, RecursionError) as error:
        raise BadFile(_("This is not valid iCalendar: %(error)s", error=str(error)[:200])) from None


def name_of(component: Any) -> str:
    words = " ".join(str(_first(component.get("SUMMARY", ""))).split())
    return "".join(filter(str.isprintable, words))[:120] or "Closed"


def _checked_lines(text: str) -> list[str]:
    """Returns the file's unfolded lines, or raises `BadFile` if it is no calendar or too large."""
    upper_case = text.upper()
    if not upper_case.lstrip().startswith("BEGIN:VCALENDAR"):
        problem = _("This is not an iCalendar file: it must begin with BEGIN:VCALENDAR.")
        raise BadFile(problem, line=1)
    if not upper_case.rstrip().endswith("END:VCALENDAR"):
        raise BadFile(_("The file is cut short: it must end with END:VCALENDAR."))
    if upper_case.count("BEGIN:VEVENT") > MAX_EVENTS:
        raise BadFile(_("The file has more than %(most)s events.", most=format_number(MAX_EVENTS)))
    text = re.sub(r"\n[ \t]", "", re.sub(r"\n+", "\n", text.strip()))
    if text.count("\n") > MAX_LINES:
        raise BadFile(_("The file has more than %(most)s lines.", most=format_number(MAX_LINES)))
    if len(re.findall(r"[:,]\d{8}", text)) > MAX_WRITTEN_DATES:
        most = format_number(MAX_WRITTEN_DATES)
        raise BadFile(_("The file lists more than %(most)s dates.", most=most))
    return [line.rstrip() for line in text.split("\n")]


def _without_time_zones(lines: list[str]) -> list[str]:
    """Removes the file's own definitions of time zones.

    Their recurrence rules would be expanded without any limit, and kept for later files. icalendar
    knows the IANA and Windows zones by name, and takes a time in any other zone as it is written.
    """
    kept, is_inside = [], False
    for line in lines:
        if edge := _TIME_ZONE_EDGE.match(line):
            is_inside = edge[1].upper() == "BEGIN"
        elif not is_inside:
            kept.append(line)
    return kept


def _mend(line: str) -> str:
    """Writes a start or an end in the standard's form, going by its value and not its type."""
    if len(line) > 200 or not (found := _START_OR_END.fullmatch(line)):
        return line
    day = found["day"].replace("-", "")
    if not found["time"]:
        return f"{found['name']};VALUE=DATE:{day}"
    time = found["time"].replace(":", "").ljust(6, "0").replace("240000", "235959")
    parameters = _VALUE_TYPE.sub("", found["parameters"] or "")
    return f"{found['name']}{parameters}:{day}T{time}{'Z' if found['utc'] else ''}"


def _events_of(calendar: Any) -> list[FileEvent]:
    from icalendar.timezone import tzp

    scale = str(_first(calendar.get("CALSCALE", ""))).strip().upper()
    if scale not in ("", "GREGORIAN"):
        raise BadFile(_("The calendar is not Gregorian, but “%(name)s”.", name=scale[:40]))
    zone_name = str(_first(calendar.get("X-WR-TIMEZONE", "")))
    zone = tzp.timezone(zone_name) if re.fullmatch(r"\w+(/[\w+-]+){1,2}", zone_name) else None
    events: list[FileEvent] = []
    by_uid: dict[str, FileEvent] = {}
    versions = set()
    for component in calendar.walk("VEVENT"):
        _keep_what_is_used(component)
        uid, is_moved_date = str(component.get("UID", "")), "RECURRENCE-ID" in component
        version = uid, is_moved_date, str(component.get("SEQUENCE", 0))
        # Some programs give all events one UID, or none. Only a new sequence makes a revision.
        if uid not in by_uid or not uid or (version in versions and not is_moved_date):
            by_uid[uid] = FileEvent([], zone)
            events.append(by_uid[uid])
        versions.add(version)
        by_uid[uid].components.append(component)
        component["UID"] = "event"
    return events


def _keep_what_is_used(component: Any) -> None:
    """Strips a component, which is copied for each of its dates, and drops repeated lines."""
    for key in list(component):
        values = component[key]
        if key not in _USED_PROPERTIES:
            del component[key]
        elif isinstance(values, list) and key not in ("RRULE", "RDATE", "EXDATE"):
            if key in DATE_PROPERTIES and any(value != values[0] for value in values):
                component.errors.append((key, "It has several values."))
            component[key] = values[0]
    component["SUMMARY"], component.subcomponents = name_of(component), []


def _first(value: Any) -> Any:
    return value[0] if isinstance(value, list) else value
