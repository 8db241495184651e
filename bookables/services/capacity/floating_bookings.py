"""Loads the floating bookings that the site may still move, with the limits that each obeys."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import Row, bindparam, select

from bookables import clock
from bookables.core.admission import FloatingBooking, Situation
from bookables.core.floating_limits import FloatingLimits
from bookables.core.ledger import ALWAYS, Demand, Ledger
from bookables.core.lifecycle import BookingState
from bookables.core.placement import NEIGHBOURHOOD, Arrangement
from bookables.core.priorities import RuleTerms
from bookables.core.reseating import plan_reseating
from bookables.core.spans import MINUTE, Span, ceil_minute
from bookables.db import db, fetch_all, fetch_rows
from bookables.models.bookings import Booking
from bookables.models.hardware import Node
from bookables.models.rules import Rule
from bookables.services.base.site import get_site
from bookables.services.capacity import snapshot
from bookables.services.priorities import quota_usage

STILL_FLOATING = Booking.floats.is_(True) & (Booking.state == BookingState.CONFIRMED)
_MOVABLE = (
    select(Booking.id, Booking.starts_at, Booking.ends_at, Booking.not_before, Booking.finish_by)
    .add_columns(Booking.rule_id, Booking.owner_id)
    .where(STILL_FLOATING, Booking.starts_at > bindparam("fixed_until"))
    .where(Booking.ends_at > bindparam("start"), Booking.starts_at < bindparam("end"))
)


def fixed_until() -> datetime:
    """Returns the moment up to which a floating booking's start no longer changes."""
    return clock.now() + get_site().protected_minutes * MINUTE


def windows(span: Span = ALWAYS) -> dict[int, Span]:
    """Returns where each movable booking that overlaps the span may lie, by its id."""
    terms_of = cache(_terms_of)
    return {row.id: _window_of(row, terms_of(row.rule_id)) for row in _movable(span)}


def load(ledger: Ledger, changing: Booking | None = None) -> tuple[FloatingBooking, ...]:
    """Returns the ledger's movable bookings. Their windows are cut to what the ledger covers.

    The booking `changing` is left out of their owners' quotas, as it is left out of the ledger.
    """
    if not (rows := _movable(ledger.window)):
        return ()
    known, held = ledger.window.widened(-ledger.changeover), {h.booking_id for h in ledger.holds}
    use_of = cache(lambda owner, rule: quota_usage.counted_bookings(owner, rule, known, changing))
    terms_of = cache(_terms_of)
    found = []
    for row in (row for row in rows if row.id in held):
        span, rule = Span(row.starts_at, row.ends_at), terms_of(row.rule_id)
        window = _window_of(row, rule).clipped(known) if known.covers(span) else span
        found.append(
            FloatingBooking(row.id, window, rule, row.owner_id, use_of(row.owner_id, rule))
        )
    return tuple(found)


def added_to(situation: Situation, changing: Booking | None) -> Situation:
    return replace(situation, floating=load(situation.ledger, changing))


def limits_in(ledger: Ledger) -> FloatingLimits:
    return FloatingLimits(ledger, load(ledger), clock.now(), get_site().zone)


def plan_relocation(
    booking: Booking, demand: Demand, avoiding: Collection[int]
) -> Arrangement | None:
    """Seats a booking on the demand's cards by moving it, or others, in time. It displaces nobody.

    No booking is moved onto the cards in `avoiding`.
    """
    if not (floating := windows(booking.span)):
        return None
    spans = [booking.span, *floating.values()]
    window = Span(min(s.start for s in spans), max(s.end for s in spans)).widened(NEIGHBOURHOOD)
    ledger = snapshot.load_ledger(fetch_all(select(Node)), window)
    holds = [
        hold._replace(usable=demand.card_ids, memory_mib=demand.memory_mib)
        if hold.booking_id == booking.id
        else hold._replace(usable=hold.usable - (set(avoiding) - set(hold.card_ids)))
        for hold in ledger.holds
    ]
    limits = limits_in(replace(ledger, holds=holds))
    plan = plan_reseating(limits.ledger, {booking.id}, limits)
    return plan if booking.id in plan.moves and not plan.displaced else None


def _terms_of(rule_id: int) -> RuleTerms:
    return db.session.get_one(Rule, rule_id).terms


def _movable(span: Span) -> Sequence[Row[Any]]:
    return fetch_rows(_MOVABLE, fixed_until=fixed_until(), start=span.start, end=span.end)


def _window_of(row: Row[Any], rule: RuleTerms) -> Span:
    """Moving a booking earlier gives its owner less notice, so the forbid time limits that too."""
    with_notice = max(ceil_minute(fixed_until()), rule.earliest_start(clock.now()))
    return Span(max(row.not_before, min(row.starts_at, with_notice)), row.finish_by)
