"""The scheduler's duties for floating bookings: fixing their times, and moving them earlier."""

from sqlalchemy import bindparam, select

from bookables.core import floating_placement
from bookables.core.floating_limits import FloatingLimits
from bookables.core.placement import NEIGHBOURHOOD
from bookables.core.spans import Span
from bookables.db import db, fetch_all, stop_reading, writing
from bookables.models.bookings import Booking
from bookables.models.hardware import Node
from bookables.models.set_aside import Duty
from bookables.services.base import events, isolation
from bookables.services.bookings import seat_moves, waiting_list
from bookables.services.bookings.seat_reservation import MARGIN, MOST_PLANS, hull
from bookables.services.capacity import floating_bookings, snapshot

_DUE = select(Booking.id).where(
    floating_bookings.STILL_FLOATING, Booking.starts_at <= bindparam("until")
)
_STARTS = select(Booking.id, Booking.starts_at).where(floating_bookings.STILL_FLOATING)


def fix_times() -> None:
    """Fixes the time of each floating booking that starts soon, and tells its owner."""

    def fix(booking_id: int) -> None:
        with writing():
            if fetch_all(
                _DUE.where(Booking.id == booking_id), until=floating_bookings.fixed_until()
            ):
                booking = db.session.get_one(Booking, booking_id)
                booking.floats = False
                events.log(
                    None, events.booking_message("booking_event.time_fixed", booking), booking
                )
                notice = events.booking_message("booking.time_fixed", booking)
                events.notify(booking.owner_id, "time_fixed", notice, booking)

    isolation.for_each(
        Duty.FIX_FLOATING, fetch_all(_DUE, until=floating_bookings.fixed_until()), fix
    )
    stop_reading()


def advance() -> None:
    """Moves floating bookings into earlier time that has become free.

    The search runs without the write lock. If other changes keep spoiling its plan, it gives up
    until it is next called, since every booking still has its seat.
    """
    for _ in range(MOST_PLANS):
        if not (windows := _windows_with_earlier_time()):
            break
        limits = _limits_during(hull(windows).widened(NEIGHBOURHOOD / 4))
        stop_reading()
        plan = floating_placement.plan_advances(limits)
        if not plan.times:
            break
        moved = [hold.span for hold in limits.ledger.holds if hold.booking_id in plan.moves]
        touched = hull([*moved, *plan.times.values()]).widened(MARGIN)
        # Displaced and waiting bookings have the first claim on a freed seat.
        with waiting_list.writing_after_queue(touched):
            if floating_placement.still_works(_limits_during(touched), plan):
                seat_moves.move_and_displace(plan, None)
                break
    stop_reading()


def _windows_with_earlier_time() -> list[Span]:
    """Returns the windows of the movable bookings that do not lie at the start of theirs."""
    if not (windows := floating_bookings.windows()):
        return []
    rows = db.session.execute(_STARTS)
    return [windows[key] for key, start in rows if key in windows and windows[key].start < start]


def _limits_during(window: Span) -> FloatingLimits:
    return floating_bookings.limits_in(snapshot.load_ledger(fetch_all(select(Node)), window))
