"""Decides whether a card is idle enough for a self-test, and keeps bookings off it meanwhile.

The block is a maintenance plan, which every way of booking already respects. It covers only one
profile's test at a time, so it lapses by itself if the test is never continued.
"""

import secrets
from datetime import datetime, timedelta

from sqlalchemy import select

from bookables import clock
from bookables.core.i18n import N_, _, translate
from bookables.core.lifecycle import PREPARATION_LEAD, BookingState
from bookables.core.spans import MINUTE, Span
from bookables.db import db, require_writing
from bookables.models.bookings import Booking, Seat
from bookables.models.hardware import Card
from bookables.models.plans import Plan
from bookables.models.self_tests import CardTest
from bookables.services.base.site import get_site
from bookables.services.bookings import waiting_list
from bookables.services.resources import card_health

PROFILE_TIME = timedelta(minutes=10)
CLEANUP_TIME = timedelta(minutes=4)
NOTE = N_("A self-test is running.")


def why_not_idle(card: Card) -> str | None:
    """Returns why the card cannot be blocked for a test now, or None if it can."""
    if card.removed or card.node.deleted_at:
        return _("It has been removed.")
    if not card.present:
        return _("Its node no longer reports it.")
    if booked := _booking_in_the_way(card):
        return booked
    if card.id in card_health.cards_with_our_devices(card.node):
        return _("It carries a device of this site.")
    if card.foreign_devices:
        return carrying(card.foreign_devices)
    return (
        translate(card_health.FOREIGN_PROCESS)
        if card.ailment == card_health.FOREIGN_PROCESS
        else None
    )


def carrying(profiles: list[str]) -> str:
    return _(
        "It carries a device that no booking made: %(profiles)s.",
        profiles=", ".join(sorted(set(profiles))),
    )


def block(run: CardTest) -> str | None:
    """Blocks the card for long enough to test one more profile, or returns why it cannot be."""
    require_writing()
    span = _next_block()
    # Displaced and waiting bookings have the first claim on a free card.
    waiting_list.serve(span)
    db.session.flush()
    if reason := _booking_in_the_way(run.card):
        return reason
    if run.plan is None:
        run.plan = Plan(card=run.card, starts_at=span.start, note=NOTE, batch=secrets.token_hex(16))
    run.plan.ends_at = run.blocked_until = span.end
    db.session.flush()
    return None


def unblock(run: CardTest) -> None:
    """Frees the card, and offers it to the waiting list. A plan that an admin has edited stays."""
    require_writing()
    if run.plan and is_intact(run):
        freed = run.plan.span
        db.session.delete(run.plan)
        run.plan = None
        db.session.flush()
        waiting_list.serve(freed)


def is_intact(run: CardTest) -> bool:
    """Whether the block is still as the test made it."""
    as_made = (run.card_id, None, run.blocked_until)
    return bool(run.plan and (run.plan.card_id, run.plan.profile, run.plan.ends_at) == as_made)


def cleanup_time(run: CardTest) -> datetime:
    """Returns when the test must begin to clean up, so that the next booking starts on time."""
    assert run.blocked_until is not None
    return run.blocked_until - _preparation_time() - CLEANUP_TIME


def _preparation_time() -> timedelta:
    """Returns how long before its start a booking may need its card."""
    return max(PREPARATION_LEAD, get_site().changeover_minutes * MINUTE)


def _next_block() -> Span:
    start = clock.now().replace(second=0, microsecond=0)
    return Span(start, start + MINUTE + PROFILE_TIME + CLEANUP_TIME + _preparation_time())


def _booking_in_the_way(card: Card) -> str | None:
    span = _next_block()
    soon = (Booking.starts_at < span.end) & (Booking.ends_at > clock.now())
    held = select(Booking.state).where(
        (Booking.state == BookingState.ACTIVE) | ((Booking.state == BookingState.CONFIRMED) & soon),
        Booking.id.in_(select(Seat.booking_id).filter_by(card_id=card.id)),
    )
    states = set(db.session.scalars(held))
    if BookingState.ACTIVE in states:
        return _("A session is running on it.")
    minutes = span.length // MINUTE
    return _("A booking needs it within %(minutes)s minutes.", minutes=minutes) if states else None
