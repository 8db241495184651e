"""Picks out the queued bookings that could be seated now, from one reading of the site.

Trying to seat a booking costs as much as making one. Nearly all queued bookings are still stopped
by whatever stopped them before, so they are first ruled out together. A booking is ruled out only
if trying it would certainly fail.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from itertools import compress

from bookables import clock
from bookables.core import floating_placement
from bookables.core.admission import Situation, StartKind, broken_limit
from bookables.core.floating_placement import Wanted
from bookables.core.ledger import ALWAYS
from bookables.core.placement import might_fit
from bookables.core.priorities import RuleTerms, applicable_rule
from bookables.core.spans import Span, ceil_minute
from bookables.models.bookings import Booking
from bookables.services.base.site import get_site
from bookables.services.bookings.failed_attempts import Attempt
from bookables.services.bookings.seat_reservation import hull
from bookables.services.capacity import floating_bookings, snapshot
from bookables.services.hardware.share_matching import ShareMatcher
from bookables.services.priorities import quota_usage, rules


def worth_trying(line: Sequence[Booking]) -> list[tuple[Booking, Attempt]]:
    """Returns, in order, the bookings that are within their limits and pass the count of seats."""
    if not line:
        return []
    now = clock.now()
    rule_of = _rules_that_apply(line, now)
    attempts = {
        attempt.booking_id: attempt
        for group in _overlapping_groups(line)
        for attempt in _possible_attempts(group, rule_of, now)
    }
    return [(booking, attempts[booking.id]) for booking in line if booking.id in attempts]


def first_span(booking: Booking) -> Span:
    """Returns the earliest span that a queued booking can still get. A floating one runs whole."""
    if not booking.floats:
        return booking.span
    return booking.span.starting(max(booking.window.start, ceil_minute(clock.now())))


def _rules_that_apply(line: Sequence[Booking], now: datetime) -> dict[int, RuleTerms | None]:
    """Returns the rule under which each booking would be confirmed now, by the booking's id."""
    terms = [rule.terms for rule in rules.all_rules()]
    people = ShareMatcher().people({b.organiser_id or b.owner_id for b in line})
    rule_for = cache(lambda family, user_id: applicable_rule(terms, family, people[user_id], now))
    return {b.id: rule_for(b.resource.family, b.organiser_id or b.owner_id) for b in line}


def _overlapping_groups(bookings: Sequence[Booking]) -> list[list[Booking]]:
    """Splits the bookings into groups that do not overlap each other in time."""
    groups: list[list[Booking]] = []
    end = ALWAYS.start
    for booking in sorted(bookings, key=lambda booking: booking.window.start):
        if booking.window.start >= end:
            groups.append([])
        groups[-1].append(booking)
        end = max(end, booking.window.end)
    return groups


def _possible_attempts(
    group: Sequence[Booking], rule_of: dict[int, RuleTerms | None], now: datetime
) -> Iterator[Attempt]:
    window = hull([booking.window for booking in group])
    ledger, usable, held = snapshot.load_for_desktops([b.desktop for b in group], window)
    # A floating booking may be able to make way, so it rules nobody out.
    floating = floating_bookings.windows(ledger.window)
    moving = [hold for hold in ledger.holds if hold.booking_id in floating]
    staying = replace(ledger, holds=[h for h in ledger.holds if h.booking_id not in floating])
    quota_use = cache(lambda user_id, rule: quota_usage.counted_bookings(user_id, rule, window))
    zone = get_site().zone

    def breaks_limit(booking: Booking, attempt: Attempt) -> bool:
        if (rule := rule_of[booking.id]) is None or any(
            hold.span.overlaps(booking.span)
            and (hold.rule_id == rule.id or hold.desktop_id == booking.desktop_id)
            for hold in moving
        ):
            return False
        under_rule = held.of_rule[rule.id]
        situation = Situation(
            now,
            rule,
            ledger,
            (attempt.demand,),
            desktop_spans=tuple(held.of_desktop[booking.desktop_id]),
            # With fewer bookings than its max items the rule cannot be full, so none are added up.
            rule_spans=tuple(under_rule) if len(under_rule) >= rule.max_items else (),
            owner_bookings=() if booking.organiser_id else quota_use(booking.owner_id, rule),
            site_zone=zone,
            for_class=booking.organiser_id is not None,
        )
        return broken_limit(situation, booking.span, StartKind.KEPT) is not None

    allowed, windows = [], {}
    for booking in group:
        demand = usable.for_booking(booking.id).demand_of(booking.desktop, booking.resource.profile)
        if booking.floats:
            rest = Span(min(first_span(booking).start, booking.window.end), booking.window.end)
            wanted = Wanted([demand], rest, booking.span.length)
            windows[booking.id] = Attempt(booking.id, demand, booking.window, ledger), wanted
            continue
        span = Span(max(now, booking.starts_at), booking.ends_at)
        if not breaks_limit(booking, attempt := Attempt(booking.id, demand, span, ledger)):
            allowed.append(attempt)
    if requests := list({(attempt.demand, attempt.span) for attempt in allowed}):
        fits = dict(zip(requests, might_fit(staying, requests), strict=True))
        yield from (attempt for attempt in allowed if fits[attempt.demand, attempt.span])
    if windows:
        attempts, wanted_ones = zip(*windows.values(), strict=True)
        yield from compress(attempts, floating_placement.might_fit(staying, wanted_ones))
