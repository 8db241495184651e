"""Tells from their heartbeats when the parts of the site were last down."""

from datetime import datetime, timedelta

from sqlalchemy import select

from bookables import clock
from bookables.core.spans import Span
from bookables.db import fetch_rows
from bookables.models.tasks import Heartbeat, Part

# A part counts as down if its last heartbeat is older than this.
DOWN_AFTER = timedelta(seconds=20)
_HEARTBEATS = select(
    Heartbeat.part, Heartbeat.at, Heartbeat.real_at, Heartbeat.down_from, Heartbeat.down_until
)


def is_recent(real_at: datetime, within: timedelta = DOWN_AFTER) -> bool:
    """Whether a heartbeat is recent. One in the future is from before the clock was set back."""
    return abs(clock.real_now() - real_at) < within


def last_heartbeats() -> dict[Part, tuple[bool, datetime | None]]:
    """Returns, for each part, whether it is running and the time of its last heartbeat."""
    beats = {row.part: row for row in fetch_rows(_HEARTBEATS)}
    return {
        part: (is_recent(last.real_at), last.at) if (last := beats.get(part)) else (False, None)
        for part in Part
    }


def latest_outages() -> dict[Part, Span]:
    """Returns each part's present outage, which lasts until now, or else its last one.

    They are in the order of `Part`, so an outage comes before those that it can cause.
    """
    beats, found = {row.part: row for row in fetch_rows(_HEARTBEATS)}, {}
    for part in Part:
        if (last := beats.get(part)) and not is_recent(last.real_at):
            found[part] = Span(last.at, clock.now())
        elif last and last.down_from and last.down_until:
            found[part] = Span(last.down_from, last.down_until)
    return found
