"""A booking's states, and the moments in its life."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from bookables.core.spans import MINUTE, Span

PREPARATION_LEAD = 2 * MINUTE
WARNING_LEADS = (15 * MINUTE, 5 * MINUTE)
# Kept between forcing a guest off and the end, for detaching and removing its device.
RELEASE_MARGIN = timedelta(seconds=15)
LEAST_GRACE = timedelta(seconds=10)


class BookingState(StrEnum):
    WAITING = "waiting"
    CONFIRMED = "confirmed"
    ACTIVE = "active"
    FINISHED = "finished"
    CANCELLED = "cancelled"
    DISPLACED = "displaced"
    MISSED = "missed"


# The states in which a booking holds its seats.
HOLDING = (BookingState.CONFIRMED, BookingState.ACTIVE)
# The states in which it gets the next seat that frees up, in this order.
QUEUED = (BookingState.DISPLACED, BookingState.WAITING)

TRANSITIONS = {
    BookingState.WAITING: {BookingState.CONFIRMED, BookingState.CANCELLED, BookingState.MISSED},
    BookingState.CONFIRMED: {
        BookingState.ACTIVE,
        BookingState.CANCELLED,
        BookingState.DISPLACED,
        BookingState.MISSED,
    },
    BookingState.ACTIVE: {BookingState.FINISHED},
    BookingState.DISPLACED: {BookingState.CONFIRMED, BookingState.CANCELLED},
}


class EndReason(StrEnum):
    TIME_UP = "time_up"
    ENDED_EARLY = "ended_early"
    CONTINUED = "continued"
    GPU_FAULT = "gpu_fault"
    REMOVED = "removed"
    CARD_CHANGED = "card_changed"
    IDLE = "idle"
    NO_SHOW = "no_show"

    @property
    def is_early(self) -> bool:
        return self not in (EndReason.TIME_UP, EndReason.CONTINUED)


@dataclass(frozen=True, slots=True)
class Timeline:
    prepare: datetime
    warnings: tuple[datetime, ...]
    shutdown: datetime
    force_off: datetime


def grace(span: Span, grace_seconds: int) -> timedelta:
    return min(timedelta(seconds=grace_seconds), span.length / 4)


def timeline(span: Span, grace_seconds: int) -> Timeline:
    allowed = grace(span, grace_seconds)
    shutdown = span.end - allowed
    warnings = [span.end - lead for lead in WARNING_LEADS]
    useful = tuple(moment for moment in warnings if span.start < moment < shutdown)
    return Timeline(
        prepare=span.start - PREPARATION_LEAD,
        # A short booking, or a long grace, still gets one warning ahead of the shutdown.
        warnings=useful or (max(span.start, shutdown - WARNING_LEADS[-1]),),
        shutdown=shutdown,
        force_off=span.end - min(RELEASE_MARGIN, allowed / 3),
    )


def force_moment(times: Timeline, asked_at: datetime, *, seat_wanted: bool) -> datetime:
    """When a guest that was asked at `asked_at` is forced off.

    One that is asked late, after an outage, gets its whole grace unless someone needs the seat.
    """
    allowed = times.force_off - times.shutdown
    if asked_at >= times.force_off and not seat_wanted:
        return asked_at + allowed
    return max(times.force_off, asked_at + min(LEAST_GRACE, allowed / 2))


def retry_delay(failures: int) -> timedelta:
    return timedelta(seconds=min(60, 2 ** min(failures, 6)))
