"""Counts how much of their rule's quota a person has used."""

from dataclasses import dataclass

from sqlalchemy import func, select

from bookables import clock
from bookables.core.lifecycle import HOLDING, BookingState
from bookables.core.priorities import RuleTerms
from bookables.core.quotas import NO_QUOTA, WEEK, count_upcoming, gpu_minutes, week_of
from bookables.core.spans import Load, Span
from bookables.db import db
from bookables.models.bookings import Booking, Seat
from bookables.models.rules import Rule
from bookables.services.base.site import get_site


@dataclass(frozen=True)
class Allowance:
    """One limit of a quota, and how much of it has been used."""

    name: str
    limit: int
    used: float

    @property
    def left(self) -> float:
        return max(0, round(self.limit - self.used, 2))


def allowances(owner_id: int, rule: RuleTerms) -> list[Allowance]:
    """Returns the person's use of each limit that the rule's quota sets."""
    now, quota = clock.now(), rule.quota
    week = week_of(now, get_site().zone)
    use = counted_bookings(owner_id, rule, week)
    found = [
        ("upcoming_bookings", quota.max_upcoming, count_upcoming(use, now)),
        ("gpus_now", quota.max_gpus, sum(gpus for span, gpus in use if span.contains(now))),
        ("gpu_hours_this_week", quota.weekly_hours, round(gpu_minutes(use, week) / 60, 2)),
    ]
    return [Allowance(name, limit, used) for name, limit, used in found if limit is not None]


def counted_bookings(
    owner_id: int, rule: RuleTerms, window: Span, without: Booking | None = None
) -> tuple[Load, ...]:
    """Returns the span and GPU count of each booking that counts against the person's quota.

    It goes back two weeks before the window or before now, whichever is earlier. Bookings under
    every rule of the family count, so a person's use is not reset when they get another rule.
    Bookings that an organiser made for them do not count.
    """
    if rule.quota == NO_QUOTA:
        return ()
    since = min(window.start, clock.now()) - 2 * WEEK
    query = (
        select(Booking.starts_at, Booking.ends_at, func.count(Seat.id))
        .join(Seat)
        .join(Rule)
        .where(Booking.owner_id == owner_id, Booking.ends_at > since, Rule.family == rule.family)
        .where(Booking.state.in_((*HOLDING, BookingState.FINISHED)))
        .where(Booking.id != (without.id if without else 0))
        .where(Booking.organiser_id.is_(None))
        .group_by(Booking.id)
    )
    return tuple((Span(start, end), gpus) for start, end, gpus in db.session.execute(query))
