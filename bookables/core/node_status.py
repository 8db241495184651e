"""Says how current and how complete the site's knowledge of a node or a fleet is."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

# A reading counts as recent until this many of its source's intervals have passed.
FRESH_INTERVALS = 3


class ReadingStatus(StrEnum):
    # A recent reading is complete.
    FRESH = "fresh"
    # There is a recent reading, but parts of it are missing.
    PARTIAL = "partial"
    # The last reading had data, but is no longer recent.
    STALE = "stale"
    # There is no reading, or the last one had no data.
    UNKNOWN = "unknown"


class Extent(StrEnum):
    """How much of what was asked for a reading contains."""

    ALL = "all"
    SOME = "some"
    NONE = "none"


@dataclass(frozen=True, slots=True)
class Reading:
    """A heartbeat from a node's agent, or a poll that was answered."""

    at: datetime
    # How often its source normally reports.
    interval: timedelta
    extent: Extent


def extent_of(answered: Collection[bool]) -> Extent:
    """Returns the extent of a reading, given whether each of its parts was answered."""
    return Extent.ALL if all(answered) else Extent.SOME if any(answered) else Extent.NONE


def status_of(readings: Collection[Reading], now: datetime) -> ReadingStatus:
    """Returns a node's status, given the latest reading from each of its sources."""
    recent = {r.extent for r in readings if now - r.at <= FRESH_INTERVALS * r.interval}
    if Extent.ALL in recent:
        return ReadingStatus.FRESH
    if Extent.SOME in recent:
        return ReadingStatus.PARTIAL
    latest = max(readings, key=lambda reading: reading.at, default=None)
    return (
        ReadingStatus.UNKNOWN
        if latest is None or latest.extent is Extent.NONE
        else ReadingStatus.STALE
    )


def combined_status(statuses: Collection[ReadingStatus]) -> ReadingStatus:
    """Returns a fleet's status, given those of its nodes."""
    found = set(statuses)
    if found == {ReadingStatus.FRESH}:
        return ReadingStatus.FRESH
    if found & {ReadingStatus.FRESH, ReadingStatus.PARTIAL}:
        return ReadingStatus.PARTIAL
    return ReadingStatus.STALE if ReadingStatus.STALE in found else ReadingStatus.UNKNOWN
