"""Keeps the heartbeats of the scheduler and the workers, and tells which parts are down."""

import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from sqlalchemy import bindparam, select

from bookables import broker, clock
from bookables.core.spans import Span
from bookables.core.wallclock import format_span
from bookables.db import db, fetch_rows, stop_reading, writing
from bookables.models.hardware import Node
from bookables.models.tasks import Heartbeat
from bookables.services.base import events
from bookables.services.base.site import get_site

BEAT_SECONDS = 5
# A part counts as down if its last heartbeat is older than this.
DOWN_AFTER = timedelta(seconds=20)
# The admins are told of a gap between heartbeats that is longer than this.
OUTAGE = timedelta(seconds=60)
_BEATS = select(Heartbeat.part, Heartbeat.at, Heartbeat.real_at)
_UNREACHABLE_NODES = (
    select(Node.name, Node.error).where(Node.error.is_not(None)).order_by(Node.name)
)
_RECENT_BEAT = select(Heartbeat.part).where(
    Heartbeat.part == bindparam("part"), Heartbeat.real_at > bindparam("since")
)


class Part(StrEnum):
    SCHEDULER = "scheduler"
    WORKERS = "workers"


@dataclass(frozen=True)
class Problem:
    part: str
    text: str
    # Only admins are shown the detail.
    detail: str = ""


class HeartbeatWriter:
    """Writes a part's heartbeat from one process, unless another process has just written it."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._checked_at: float | None = None

    def renew_if_due(self) -> bool:
        """Call this often. Once every `BEAT_SECONDS` it renews the heartbeat, and returns True."""
        first, now = self._checked_at is None, time.monotonic()
        if self._checked_at is not None and now - self._checked_at < BEAT_SECONDS:
            return False
        since = clock.real_now() - timedelta(seconds=BEAT_SECONDS)
        if first or not fetch_rows(_RECENT_BEAT, part=self._part, since=since):
            beat(self._part, first=first)
        stop_reading()
        self._checked_at = now
        return True


def beat(part: Part, *, first: bool = False) -> None:
    """Writes a part's heartbeat, and tells the admins if there was an outage since the last one."""
    now, real_now = clock.now(), clock.real_now()
    with writing():
        last = db.session.get(Heartbeat, part)
        if last is None:
            db.session.add(Heartbeat(part=part, at=now, real_at=real_now))
            return
        if (now - last.at if first else real_now - last.real_at) > OUTAGE:
            gap = format_span(Span(last.at, now), get_site().zone)
            verb = "was" if part is Part.SCHEDULER else "were"
            events.notify_admins("outage", f"The {part} {verb} down: {gap}.")
        last.at, last.real_at = now, real_now


def last_heartbeats() -> dict[Part, tuple[bool, datetime | None]]:
    """Returns, for each part, whether it is running and the time of its last heartbeat."""
    beats = {row.part: row for row in fetch_rows(_BEATS)}
    fresh = clock.real_now() - DOWN_AFTER
    return {
        part: (last.real_at > fresh, last.at) if (last := beats.get(part)) else (False, None)
        for part in Part
    }


def problems() -> list[Problem]:
    alive = {part for part, (is_alive, _) in last_heartbeats().items() if is_alive}
    found = []
    if not broker.is_reachable():
        found.append(Problem("redis", "Redis is down."))
    elif Part.WORKERS not in alive:
        found.append(Problem("workers", "No worker is running.", "Run `bookables worker`."))
    if Part.SCHEDULER not in alive:
        text = "The scheduler is not running."
        found.append(Problem("scheduler", text, "Run `bookables scheduler`."))
    for name, error in fetch_rows(_UNREACHABLE_NODES):
        found.append(Problem("libvirt", f"libvirt on {name} is not answering.", error or ""))
    return found
