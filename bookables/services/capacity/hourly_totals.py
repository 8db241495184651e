"""Keeps in memory the totals that the database has added up, by the hour in which they start.

An hour is read again whenever its stamp has changed (`models/booking_stamps.py`), so the rows are
always those that the query itself would give.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from flask import current_app
from sqlalchemy import Select, bindparam, select

from bookables.core.spans import Span
from bookables.db import cached_time, fetch_rows, is_writing
from bookables.models.booking_stamps import STAMPS

HOUR = timedelta(hours=1)
# A longer range is not kept. It would push out the weeks that calendars ask for.
LONGEST_KEPT = timedelta(days=45)
# A process forgets all its totals when it has more rows than this, which take about 15 MB.
MOST_ROWS = 100_000
_STAMPS = select(cached_time(STAMPS.c.hour), STAMPS.c.stamp).where(
    STAMPS.c.hour >= bindparam("start"), STAMPS.c.hour < bindparam("end")
)

Rows = list[tuple[Any, ...]]


class _Hour(NamedTuple):
    # An hour in which no booking has ever changed has no stamp.
    stamp: int | None
    rows: Rows


def rows_of(
    query: Select[*tuple[Any, ...]], window: Span, since: datetime, **values: Hashable
) -> Rows:
    """Returns a query's totals of the confirmed bookings in a window that start from `since` on.

    The query must be a constant that selects each total's start first. It takes the parameters
    `start` and `end` of the window, `since`, and any other `values`.
    """

    def read(starts: Span) -> Rows:
        if starts.end <= starts.start:
            return []
        times = {"start": window.start, "since": starts.start, "end": starts.end}
        return list(map(tuple, fetch_rows(query, **times, **values)))

    first = _hour_of(max(since, window.start) + HOUR - timedelta.resolution)
    whole_hours = Span(first, _hour_of(window.end))
    # A dry run writes to copies of the tables, which have no triggers.
    if is_writing() or not timedelta() < whole_hours.length <= LONGEST_KEPT:
        return read(Span(since, window.end))
    return [
        *read(Span(since, whole_hours.start)),
        *_kept_or_read((query, *values.items()), whole_hours, read),
        *read(Span(whole_hours.end, window.end)),
    ]


def _kept_or_read(question: Hashable, span: Span, read: Callable[[Span], Rows]) -> Rows:
    """Returns the rows that start in a span of whole hours, and reads only those that changed."""
    kept: dict[Hashable, _Hour] = current_app.extensions.setdefault(__name__, {})
    stamps = _stamps_in(span)
    hours = [span.start + n * HOUR for n in range(span.length // HOUR)]
    rows = {
        hour: known.rows
        for hour in hours
        if (known := kept.get((question, hour))) and known.stamp == stamps.get(hour)
    }
    if changed := [hour for hour in hours if hour not in rows]:
        found = defaultdict(list)
        for row in read(Span(changed[0], changed[-1] + HOUR)):
            found[_hour_of(row[0])].append(row)
        # On PostgreSQL each statement sees the latest commits. A booking that has just moved from a
        # kept hour to one that was read would be counted twice.
        if _stamps_in(span) != stamps:
            return read(span)
        if sum(1 + len(each.rows) for each in kept.copy().values()) > MOST_ROWS:
            kept.clear()
        for hour in changed:
            rows[hour] = found[hour]
            kept[question, hour] = _Hour(stamps.get(hour), found[hour])
    return list(chain.from_iterable(rows[hour] for hour in hours))


def _stamps_in(span: Span) -> dict[datetime, int]:
    return {row[0]: row[1] for row in fetch_rows(_STAMPS, start=span.start, end=span.end)}


@lru_cache(maxsize=4096)
def _hour_of(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
