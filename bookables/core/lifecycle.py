"""A booking's states, and the times at which it is prepared, warned and shut down."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from bookables.core.spans import MINUTE, Span

# How long before the start a booking's device is prepared.
PREPARATION_LEAD = 2 * MINUTE
# How long before the end the owner is warned.
WARNING_LEADS = (15 * MINUTE, 5 * MINUTE)
# A guest is forced off this long before the end, which leaves time to detach and remove its device.
RELEASE_MARGIN = timedelta(seconds=15)
# A guest that is asked late to shut down still gets this long, or half of its grace if that is
# less.
MIN_GRACE = timedelta(seconds=10)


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
# The states in which a booking waits for a seat. The displaced are served first.
QUEUED = (BookingState.DISPLACED, BookingState.WAITING)

# The states to which a booking can go from each state. A state that is not listed is final.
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
    """Why a session ended."""

    TIME_UP = "time_up"
    ENDED_EARLY = "ended_early"
    # The desktop's next booking took over the seats, and the desktop kept running.
    CONTINUED = "continued"
    GPU_FAULT = "gpu_fault"
    REMOVED = "removed"
    CARD_CHANGED = "card_changed"
    IDLE = "idle"
    NO_SHOW = "no_show"
    # The command that it ran unattended has exited, was cut short, or could not be started.
    COMMAND_ENDED = "command_ended"

    @property
    def is_early(self) -> bool:
        return self not in (EndReason.TIME_UP, EndReason.CONTINUED)


@dataclass(frozen=True, slots=True)
class BookingTimes:
    """When each step of a booking is due."""

    prepare: datetime
    warnings: tuple[datetime, ...]
    # When the guest is asked to shut down.
    shutdown: datetime
    force_off: datetime


def grace(span: Span, grace_seconds: int) -> timedelta:
    """Returns how long before the end the guest is asked to shut down."""
    return min(timedelta(seconds=grace_seconds), span.length / 4)


def booking_times(span: Span, grace_seconds: int) -> BookingTimes:
    allowed = grace(span, grace_seconds)
    shutdown = span.end - allowed
    warnings = [span.end - lead for lead in WARNING_LEADS]
    useful = tuple(moment for moment in warnings if span.start < moment < shutdown)
    return BookingTimes(
        prepare=span.start - PREPARATION_LEAD,
        # If no usual warning falls between the start and the shutdown, one is still given.
        warnings=useful or (max(span.start, shutdown - WARNING_LEADS[-1]),),
        shutdown=shutdown,
        force_off=span.end - min(RELEASE_MARGIN, allowed / 3),
    )


def force_off_time(times: BookingTimes, asked_at: datetime, *, seat_wanted: bool) -> datetime:
    """Returns when to force off a guest that was asked to shut down at `asked_at`.

    A guest that was asked too late, as after an outage, still gets its whole grace period unless
    someone else needs the seat.
    """
    allowed = times.force_off - times.shutdown
    if asked_at >= times.force_off and not seat_wanted:
        return asked_at + allowed
    return max(times.force_off, asked_at + min(MIN_GRACE, allowed / 2))


def retry_delay(failures: int) -> timedelta:
    """Returns how long a failed task waits. The delay doubles each time, up to a minute."""
    return timedelta(seconds=min(60, 2 ** min(failures, 6)))
