"""Suggests other times that would work to someone whose request was refused."""

import heapq
from datetime import datetime, timedelta

from bookables.core.admission import Situation, StartKind, broken_limit
from bookables.core.availability import free_seats
from bookables.core.ledger import Demand, Ledger
from bookables.core.placement import NEIGHBOURHOOD, arrange, cannot_fit, on_free_seats
from bookables.core.quotas import week_of
from bookables.core.spans import MINUTE, Span, ceil_minute, floor_minute

# The most times that are suggested.
MAX_SUGGESTIONS = 3
# Suggestions are at least this far apart, so that they are a real choice.
MIN_SPACING = 30 * MINUTE
# The most spans that are tried on the planner for one refusal.
MAX_TRIES = 12


def nearest_allowed_span(situation: Situation, asked: Span) -> Span:
    """Returns the span asked for, moved and shortened as far as the rule's forbid time, days ahead
    and max time require.
    """
    rule = situation.rule
    start = max(asked.start, rule.earliest_start(situation.now), ceil_minute(situation.now))
    if rule.quota.days_ahead is not None:
        start = min(start, floor_minute(situation.now + timedelta(days=rule.quota.days_ahead)))
    return Span(start, start + min(asked.length, rule.max_time * MINUTE))


def nearest_times(situation: Situation, aim: Span, max_distance: timedelta) -> list[Span]:
    """Returns the spans nearest to `aim` that would be accepted without displacing anyone.

    The nearest comes first, and none starts more than `max_distance` away from `aim`.
    """
    ledger, demands, window = situation.ledger, situation.demands, aim.widened(max_distance)
    alike = sum(demand.seats for demand in demands if demand.profile == demands[0].profile)
    full = [span for span, free in free_seats(ledger, demands[0], window) if free < alike]
    starts = {aim.start, aim.start - MIN_SPACING, aim.start + MIN_SPACING}
    starts.add(max(situation.rule.earliest_start(situation.now), ceil_minute(situation.now)))
    own = (span for span, _ in situation.owner_bookings)
    week = week_of(aim.start, situation.site_zone)
    # The likely starts are just after something that is in the way, or just early enough to end
    # before it.
    for span in {*full, *situation.desktop_spans, *situation.rule_spans, *own, week}:
        starts.update((ceil_minute(span.end), floor_minute(span.start - aim.length)))
    queue = sorted((abs(start - aim.start), start) for start in starts)
    found: list[Span] = []
    tried: list[datetime] = []
    while (
        queue
        and queue[0][0] <= max_distance
        and len(found) < MAX_SUGGESTIONS
        and len(tried) < MAX_TRIES
    ):
        span = aim.starting(heapq.heappop(queue)[1])
        if (
            span.start < situation.now
            or span.start in tried
            or any(abs(span.start - other.start) < MIN_SPACING for other in found)
            or any(span.overlaps(other) for other in full)
            or broken_limit(situation, span, StartKind.CHOSEN)
        ):
            continue
        tried.append(span.start)
        if fits_without_solver(ledger, demands, span):
            found.append(span)
        for start in (span.start - MIN_SPACING, span.start + MIN_SPACING):
            heapq.heappush(queue, (abs(start - aim.start), start))
    return found


def fits_without_solver(ledger: Ledger, demands: tuple[Demand, ...], span: Span) -> bool:
    """Whether the demands can be seated without the solver and without displacing anyone."""
    if on_free_seats(ledger.narrowed(span.widened(ledger.changeover)), demands, span):
        return True
    if cannot_fit(ledger, demands, span):
        return False
    return arrange(ledger.narrowed(span.widened(NEIGHBOURHOOD)), demands, span) is not None
