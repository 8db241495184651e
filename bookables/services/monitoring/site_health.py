"""Writes the heartbeats of the site's parts, and tells which parts are down."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import select

from bookables import broker, clock
from bookables.core.i18n import _, translate
from bookables.core.messages import Message
from bookables.core.spans import Span
from bookables.db import db, fetch_rows, stop_reading, writing
from bookables.models.hardware import Node
from bookables.models.tasks import Heartbeat, Part
from bookables.services.base import events, outages

BEAT_INTERVAL = timedelta(seconds=5)
# The admins are told of a gap between heartbeats that is longer than this.
OUTAGE = timedelta(seconds=60)
# A part's heartbeat also stops while these parts are down. That is not an outage of its own.
_DEPENDS_ON = {
    Part.REDIS: (Part.SCHEDULER,),
    Part.DISPATCH: (Part.SCHEDULER, Part.REDIS, Part.WORKERS),
}
_BEATS = select(Heartbeat.part, Heartbeat.real_at)
_UNREACHABLE_NODES = (
    select(Node.name, Node.error).where(Node.error.is_not(None)).order_by(Node.name)
)


@dataclass(frozen=True)
class Problem:
    part: str
    text: str
    # Only admins are shown the detail.
    detail: str = ""


class HeartbeatWriter:
    """Writes heartbeats from one process, unless another process has just written them."""

    def __init__(self) -> None:
        self._checked_at: float | None = None
        # The parts of the last renewal, and those that have been seen to work since.
        self._renewed: set[Part] = set()
        self._working: set[Part] = set()

    def renew_if_due(self, *working: Part) -> None:
        """Call this often, with the parts that work now.

        It renews their heartbeats once every `BEAT_INTERVAL`, and at once if one has come back.
        """
        self._working.update(working)
        first, now = self._checked_at is None, time.monotonic()
        too_soon = now - (self._checked_at or 0) < BEAT_INTERVAL.total_seconds()
        if too_soon and self._working <= self._renewed:
            return
        fresh = {part for part, at in fetch_rows(_BEATS) if outages.is_recent(at, BEAT_INTERVAL)}
        if first or not self._working <= fresh:
            beat(self._working, first=first)
        stop_reading()
        self._checked_at, self._renewed, self._working = now, self._working, set()


def beat(parts: Collection[Part], *, first: bool = False) -> None:
    """Writes the parts' heartbeats, and tells the admins of an outage since the last ones."""
    with writing():
        now, real_now = clock.now(), clock.real_now()
        for part in (part for part in Part if part in parts):
            last = db.session.get(Heartbeat, part)
            if last is None:
                db.session.add(Heartbeat(part=part, at=now, real_at=real_now))
                continue
            gap = now - last.at if first else real_now - last.real_at
            if gap > outages.DOWN_AFTER:
                last.down_from, last.down_until = now - gap, now
                _report_outage(part, Span(now - gap, now))
            last.at, last.real_at = now, real_now


def _report_outage(part: Part, gap: Span) -> None:
    down = outages.latest_outages()
    explained = [down[other].end for other in _DEPENDS_ON.get(part, ()) if other in down]
    if (span := Span(max([gap.start, *explained]), gap.end)).length > OUTAGE:
        events.notify_admins("outage", Message(f"site.{part}_was_down", span=span))


def problems() -> list[Problem]:
    alive = {part for part, (is_alive, _at) in outages.last_heartbeats().items() if is_alive}
    found = []
    if not broker.is_reachable():
        found.append(Problem("redis", _("Redis is down.")))
    elif Part.WORKERS not in alive:
        found.append(Problem("workers", _("No worker is running."), _("Run `bookables worker`.")))
    if Part.SCHEDULER not in alive:
        text = _("The scheduler is not running.")
        found.append(Problem("scheduler", text, _("Run `bookables scheduler`.")))
    if not found and Part.DISPATCH not in alive:
        detail = _("See the logs of the scheduler and the workers. They must use the same Redis.")
        found.append(Problem("dispatch", _("Due work is not being handed out."), detail))
    for name, error in fetch_rows(_UNREACHABLE_NODES):
        text = _("libvirt on %(node)s is not answering.", node=name)
        found.append(Problem("libvirt", text, translate(error or "")))
    return found
