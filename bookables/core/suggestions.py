"""Other times that would work, for someone who is refused."""

import heapq
from datetime import datetime, timedelta

from bookables.core.admission import Situation, Start, broken_limit
from bookables.core.availability import free_seats
from bookables.core.ledger import Demand, Ledger
from bookables.core.placement import NEIGHBOURHOOD, arrange, is_hopeless, on_free_seats
from bookables.core.quotas import week_of
from bookables.core.spans import MINUTE, Span, ceil_minute, floor_minute

OFFERS = 3
# Offers lie at least this far apart, or they would be no choice.
APART = 30 * MINUTE
MOST_TRIES = 12


def aim_of(situation: Situation, asked: Span) -> Span:
    """The span asked for, brought within the forbid time and the max time."""
    rule = situation.rule
    start = max(asked.start, rule.earliest_start(situation.now), ceil_minute(situation.now))
    if rule.quota.days_ahead is not None:
        start = min(start, floor_minute(situation.now + timedelta(days=rule.quota.days_ahead)))
    return Span(start, start + min(asked.length, rule.max_time * MINUTE))


def nearest_times(situation: Situation, aim: Span, reach: timedelta) -> list[Span]:
    """The closest spans that would be accepted without displacing anyone, nearest first."""
    ledger, demands, window = situation.ledger, situation.demands, aim.widened(reach)
    alike = sum(demand.seats for demand in demands if demand.profile == demands[0].profile)
    full = [span for span, free in free_seats(ledger, demands[0], window) if free < alike]
    starts = {aim.start, aim.start - APART, aim.start + APART}
    starts.add(max(situation.rule.earliest_start(situation.now), ceil_minute(situation.now)))
    own = (span for span, _ in situation.own_use)
    week = week_of(aim.start, situation.site_zone)
    for span in {*full, *situation.desktop_spans, *situation.rule_spans, *own, week}:
        starts.update((ceil_minute(span.end), floor_minute(span.start - aim.length)))
    queue = sorted((abs(start - aim.start), start) for start in starts)
    found: list[Span] = []
    tried: list[datetime] = []
    while queue and queue[0][0] <= reach and len(found) < OFFERS and len(tried) < MOST_TRIES:
        span = aim.starting(heapq.heappop(queue)[1])
        if (
            span.start < situation.now
            or span.start in tried
            or any(abs(span.start - other.start) < APART for other in found)
            or any(span.overlaps(other) for other in full)
            or broken_limit(situation, span, Start.CHOSEN)
        ):
            continue
        tried.append(span.start)
        if fits(ledger, demands, span):
            found.append(span)
        for start in (span.start - APART, span.start + APART):
            heapq.heappush(queue, (abs(start - aim.start), start))
    return found


def fits(ledger: Ledger, demands: tuple[Demand, ...], span: Span) -> bool:
    """Whether the seats can be had without the solver, and without displacing."""
    if on_free_seats(ledger.narrowed(span.widened(ledger.changeover)), demands, span):
        return True
    if is_hopeless(ledger, demands, span):
        return False
    return arrange(ledger.narrowed(span.widened(NEIGHBOURHOOD)), demands, span) is not None
