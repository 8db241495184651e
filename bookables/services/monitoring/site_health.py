"""Which parts of the site are working."""

import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from sqlalchemy import bindparam, select

from bookables import broker, clock
from bookables.core.spans import Span
from bookables.core.wallclock import say_span
from bookables.db import db, fetch_rows, stop_reading, writing
from bookables.models.hardware import Node
from bookables.models.tasks import Heartbeat
from bookables.services.base import events
from bookables.services.base.site import get_site

BEAT_SECONDS = 5
SILENCE = timedelta(seconds=20)
OUTAGE = timedelta(seconds=60)
_BEATS = select(Heartbeat.part, Heartbeat.at, Heartbeat.real_at)
_SILENT = select(Node.name, Node.error).where(Node.error.is_not(None)).order_by(Node.name)
_BEATEN = select(Heartbeat.part).where(
    Heartbeat.part == bindparam("part"), Heartbeat.real_at > bindparam("since")
)


class Part(StrEnum):
    SCHEDULER = "scheduler"
    WORKERS = "workers"


@dataclass(frozen=True)
class Problem:
    part: str
    text: str
    # For admins.
    detail: str = ""


class Pulse:
    """One process's share in its part's heartbeat."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._looked: float | None = None

    def keep_up(self) -> bool:
        """Call often. True once in each period."""
        first, now = self._looked is None, time.monotonic()
        if self._looked is not None and now - self._looked < BEAT_SECONDS:
            return False
        since = clock.real_now() - timedelta(seconds=BEAT_SECONDS)
        if first or not fetch_rows(_BEATEN, part=self._part, since=since):
            beat(self._part, first=first)
        stop_reading()
        self._looked = now
        return True


def beat(part: Part, *, first: bool = False) -> None:
    """Also tells the admins of a gap since the last beat."""
    now, real_now = clock.now(), clock.real_now()
    with writing():
        last = db.session.get(Heartbeat, part)
        if last is None:
            db.session.add(Heartbeat(part=part, at=now, real_at=real_now))
            return
        if (now - last.at if first else real_now - last.real_at) > OUTAGE:
            gap = say_span(Span(last.at, now), get_site().zone)
            verb = "was" if part is Part.SCHEDULER else "were"
            events.notify_admins("outage", f"The {part} {verb} down: {gap}.")
        last.at, last.real_at = now, real_now


def last_beats() -> dict[Part, tuple[bool, datetime | None]]:
    """Whether each part is alive, and when it was last heard of."""
    beats = {row.part: row for row in fetch_rows(_BEATS)}
    fresh = clock.real_now() - SILENCE
    return {
        part: (last.real_at > fresh, last.at) if (last := beats.get(part)) else (False, None)
        for part in Part
    }


def problems() -> list[Problem]:
    alive = {part for part, (is_alive, _) in last_beats().items() if is_alive}
    found = []
    if not broker.answers():
        found.append(Problem("redis", "Redis is down."))
    elif Part.WORKERS not in alive:
        found.append(Problem("workers", "No worker is running.", "Run `bookables worker`."))
    if Part.SCHEDULER not in alive:
        text = "The scheduler is not running."
        found.append(Problem("scheduler", text, "Run `bookables scheduler`."))
    for name, error in fetch_rows(_SILENT):
        found.append(Problem("libvirt", f"libvirt on {name} is not answering.", error or ""))
    return found
