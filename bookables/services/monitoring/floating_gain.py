"""Counts the floating bookings of a period, and those that lie later than they were asked for."""

from dataclasses import dataclass

from sqlalchemy import func, select

from bookables.core.lifecycle import HOLDING, BookingState
from bookables.core.spans import Span
from bookables.db import db
from bookables.models.bookings import Booking, Seat
from bookables.models.hardware import Card, CardProfile, Resource
from bookables.models.people import User
from bookables.services.base import permissions
from bookables.services.capacity import availability
from bookables.services.hardware.allocation import compute_percent
from bookables.services.monitoring.seat_hours import seconds_inside

_IS_LATER = Booking.starts_at > Booking.not_before


@dataclass
class Totals:
    bookings: int = 0
    # Each seat counts as its share of its card's compute, for its hours inside the period.
    card_hours: float = 0


@dataclass(frozen=True)
class FloatingGain:
    floating: Totals
    # These are the floating bookings that start after the first start that their owner would take.
    later: Totals


def report(actor: User, window: Span) -> FloatingGain:
    """Counts the confirmed, running and finished bookings that were given a deadline."""
    permissions.require_admin(actor)
    availability.check_window(window)
    counted = (
        Booking.not_before.is_not(None)
        & Booking.state.in_((*HOLDING, BookingState.FINISHED))
        & (Booking.ends_at > window.start)
        & (Booking.starts_at < window.end)
    )
    numbers = select(func.count(), func.count().filter(_IS_LATER)).where(counted)
    gain = FloatingGain(*map(Totals, db.session.execute(numbers).one()))
    seconds = func.sum(seconds_inside(Booking.starts_at, Booking.ends_at, window))
    by_profile = (
        select(Card, CardProfile, seconds, seconds.filter(_IS_LATER))
        .select_from(Booking)
        .join(Resource)
        .join(Seat)
        .join(Card, Card.id == Seat.card_id)
        .join(Card.profiles.and_(CardProfile.profile == Resource.profile))
        .where(counted)
        .group_by(Card.id, CardProfile.id)
    )
    for card, profile, in_all, later in db.session.execute(by_profile):
        share = compute_percent(card, profile) / 100
        gain.floating.card_hours += share * float(in_all) / 3600
        gain.later.card_hours += share * float(later or 0) / 3600
    for totals in (gain.floating, gain.later):
        totals.card_hours = round(totals.card_hours, 2)
    return gain
