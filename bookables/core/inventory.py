"""How far what we know of a machine, or of a fleet, can be trusted."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

FRESH_INTERVALS = 3


class Status(StrEnum):
    FRESH = "fresh"
    PARTIAL = "partial"
    STALE = "stale"
    UNKNOWN = "unknown"


class Extent(StrEnum):
    """How much of a machine answered."""

    ALL = "all"
    SOME = "some"
    NONE = "none"


@dataclass(frozen=True, slots=True)
class Reading:
    """A heartbeat, or a poll that was answered."""

    at: datetime
    interval: timedelta
    extent: Extent


def extent_of(answered: Collection[bool]) -> Extent:
    return Extent.ALL if all(answered) else Extent.SOME if any(answered) else Extent.NONE


def status_of(readings: Collection[Reading], now: datetime) -> Status:
    """`readings` has the latest from each source."""
    recent = {r.extent for r in readings if now - r.at <= FRESH_INTERVALS * r.interval}
    if Extent.ALL in recent:
        return Status.FRESH
    if Extent.SOME in recent:
        return Status.PARTIAL
    latest = max(readings, key=lambda reading: reading.at, default=None)
    return Status.UNKNOWN if latest is None or latest.extent is Extent.NONE else Status.STALE


def overall(statuses: Collection[Status]) -> Status:
    """A fleet's status, from its machines'."""
    found = set(statuses)
    if found == {Status.FRESH}:
        return Status.FRESH
    if found & {Status.FRESH, Status.PARTIAL}:
        return Status.PARTIAL
    return Status.STALE if Status.STALE in found else Status.UNKNOWN
