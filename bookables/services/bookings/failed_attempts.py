"""Remembers for which waiting bookings the solver has just found no seats.

The solver can take a second, and given the same problem it fails in the same way. So each process
skips a booking until something around it changes in a way that could help. This memory only saves
time: a process that lacks it tries again, and gets the same answer.
"""

from dataclasses import dataclass, replace

from bookables import clock
from bookables.core.ledger import Demand, Ledger
from bookables.core.spans import MINUTE, Span
from bookables.services.base.site import get_site

# A change outside the booking's own time can make room too, so a failure is kept only this long.
KEPT_FOR = 2 * MINUTE


@dataclass(frozen=True)
class Attempt:
    """What one booking needs, and what else is booked at its time."""

    booking_id: int
    demand: Demand
    span: Span
    ledger: Ledger


# The failures of the present period, by booking. The outer key is the site and the period's number.
_failures: dict[tuple[str, float], dict[int, Attempt]] = {}


def remember(attempt: Attempt) -> None:
    _recent_failures()[attempt.booking_id] = attempt


def has_just_failed(attempt: Attempt) -> bool:
    """Whether the attempt failed before, and nothing has changed since but for new bookings."""
    if (failed := _recent_failures().get(attempt.booking_id)) is None:
        return False
    with_old_holds = replace(attempt, ledger=replace(attempt.ledger, holds=failed.ledger.holds))
    return with_old_holds == failed and set(failed.ledger.holds) <= set(attempt.ledger.holds)


def _recent_failures() -> dict[int, Attempt]:
    period = get_site().key, clock.now().timestamp() // KEPT_FOR.total_seconds()
    if period not in _failures:
        _failures.clear()
    return _failures.setdefault(period, {})
