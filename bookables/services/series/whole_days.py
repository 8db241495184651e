"""Says which days a calendar's event fills, in each of the ways that programs write that."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta, tzinfo

DAY = timedelta(days=1)
# An event fills a day even if it starts at 00:01, or ends at 23:59.
_MINUTE = timedelta(minutes=1)
# A day on which the clocks change is this much longer or shorter.
_CLOCK_CHANGE = timedelta(hours=1)


def whole_days(
    start: date, end: date, zones: Sequence[tzinfo], *, is_flagged: bool = False
) -> tuple[date, date] | None:
    """Returns the first and last day that the event fills, or None if it fills none.

    The end is exclusive. `zones` are those in which its author may have meant midnight, with the
    site's last. `is_flagged` says that the file marks the event as lasting all day.
    """
    if not isinstance(start, datetime) or not isinstance(end, datetime):
        first = _day(start)
        return first, max(first, day_after(end, zones) - DAY)
    start, end = _in_authors_zone(start, end, zones)
    if start.time() == time() and start == end:
        return start.date(), start.date()
    if is_flagged and start.time() != time():
        return _flagged_days(start, end)
    first = start.date() if start.time() <= time(0, 1) else start.date() + DAY
    last = (end + _MINUTE).date() - DAY
    if is_flagged:
        return first, max(first, (end - _MINUTE).date())
    return (first, last) if first <= last else None


def day_after(end: date, zones: Sequence[tzinfo]) -> date:
    """Returns the first day that an event with this end does not fill."""
    if not isinstance(end, datetime):
        return end
    readings = [end, *(end.astimezone(zone) for zone in zones if end.tzinfo)]
    at_midnight = (each for each in readings if (each + _MINUTE).time() <= time(0, 1))
    return (next(at_midnight, end) + _MINUTE).date()


def _in_authors_zone(
    start: datetime, end: datetime, zones: Sequence[tzinfo]
) -> tuple[datetime, datetime]:
    """Returns the times in the first zone where the start is a midnight, or else in the site's."""
    if start.time() == time() or not (start.tzinfo and end.tzinfo):
        return start, end
    zone = next((z for z in zones if start.astimezone(z).time() == time()), zones[-1])
    return start.astimezone(zone), end.astimezone(zone)


def _flagged_days(start: datetime, end: datetime) -> tuple[date, date]:
    length = end.replace(tzinfo=None) - start.replace(tzinfo=None)
    days = round(length / DAY)
    if days and abs(length - days * DAY) <= _CLOCK_CHANGE:
        # It runs from midnight to midnight in a zone that the file does not name.
        first = (start + DAY / 2).date()
        return first, first + (days - 1) * DAY
    return start.date(), max(start.date(), (end - _MINUTE).date())


def _day(moment: date) -> date:
    return moment.date() if isinstance(moment, datetime) else moment
