"""Times the views of a stored week: its availability, and a desktop's calendar."""

import time
from collections.abc import Callable, Iterator
from random import Random
from statistics import median

from sqlalchemy import select

from bookables.core.lifecycle import BookingState
from bookables.core.spans import Span
from bookables.db import db, fetch_all, stop_reading, writing
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop
from bookables.services.capacity import availability

READS = 15
AVAILABILITY_MILLISECONDS, CALENDAR_MILLISECONDS = 14, 100


def lines(desktop: Desktop, week: Span) -> Iterator[tuple[str, str, bool]]:
    """Yields each measure, its value in words, and whether it meets its target.

    A process keeps the totals of the hours that have not changed, so each view is timed both ways.
    """
    profile = desktop.resource.profile

    def seats() -> object:
        return availability.free_seats_of_profile(desktop.owner, profile, week)

    def calendar() -> object:
        return availability.calendar_shading(desktop, week)

    confirmed = fetch_all(select(Booking.id).filter_by(state=BookingState.CONFIRMED))
    random = Random(0)
    for name, view, target in (
        ("A week's availability", seats, AVAILABILITY_MILLISECONDS),
        ("A desktop's calendar", calendar, CALENDAR_MILLISECONDS),
    ):
        first = _milliseconds(view)
        same = median(_milliseconds(view) for _ in range(READS))
        changed = median(_after_cancelling(random.choice(confirmed), view) for _ in range(READS))
        yield (
            f"{name}, {target} ms",
            f"{same:.1f} ms; the first read {first:.0f} ms",
            same <= target,
        )
        yield "  just after a cancellation", f"{changed:.1f} ms", changed <= target


def _after_cancelling(booking_id: int, view: Callable[[], object]) -> float:
    """Times the view with one booking cancelled, and then puts the week back as it was."""
    _set_state(booking_id, BookingState.CANCELLED)
    took = _milliseconds(view)
    _set_state(booking_id, BookingState.CONFIRMED)
    view()
    return took


def _set_state(booking_id: int, state: BookingState) -> None:
    with writing():
        db.session.get_one(Booking, booking_id).state = state


def _milliseconds(view: Callable[[], object]) -> float:
    stop_reading()
    began = time.perf_counter()
    view()
    return (time.perf_counter() - began) * 1000
