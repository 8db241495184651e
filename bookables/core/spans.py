"""Half-open spans of UTC time, and loads that vary over them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

MINUTE = timedelta(minutes=1)


@dataclass(frozen=True, order=True, slots=True)
class Span:
    """A stretch of time that includes its start and excludes its end."""

    start: datetime
    end: datetime

    @property
    def length(self) -> timedelta:
        return self.end - self.start

    @property
    def minutes(self) -> float:
        return self.length / MINUTE

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end

    def contains(self, moment: datetime) -> bool:
        return self.start <= moment < self.end

    def covers(self, other: "Span") -> bool:
        return self.start <= other.start and other.end <= self.end

    def clipped(self, window: "Span") -> "Span":
        """Returns the part of the span that lies inside the window."""
        return Span(max(self.start, window.start), min(self.end, window.end))

    def starting(self, start: datetime) -> "Span":
        """Returns a span of the same length with another start."""
        return Span(start, start + self.length)

    def widened(self, margin: timedelta) -> "Span":
        """Returns the span with the margin added on both sides."""
        return Span(self.start - margin, self.end + margin)


# An amount, such as a number of seats, that is in use throughout a span.
Load = tuple[Span, int]


def floor_minute(moment: datetime) -> datetime:
    return moment.replace(second=0, microsecond=0)


def ceil_minute(moment: datetime) -> datetime:
    return floor_minute(moment + MINUTE - timedelta.resolution)


def levels(loads: Iterable[Load], window: Span) -> Iterator[Load]:
    """Adds up the loads, and yields each stretch of the window with its total.

    The stretches cover the whole window, and a new one begins only where the total changes.
    """
    changes: dict[datetime, int] = defaultdict(int)
    for span, amount in loads:
        if span.overlaps(window):
            changes[max(span.start, window.start)] += amount
            changes[min(span.end, window.end)] -= amount
    since, level = window.start, changes.pop(window.start, 0)
    for moment in sorted(changes):
        if changes[moment] and moment < window.end:
            yield Span(since, moment), level
            since, level = moment, level + changes[moment]
    yield Span(since, window.end), level


def peak(loads: Iterable[Load], window: Span) -> int:
    """Returns the highest total of the loads at any moment of the window."""
    return max(level for _, level in levels(loads, window))
