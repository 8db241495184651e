"""Suggests other times that would work to someone whose request was refused."""

import heapq
from dataclasses import replace
from datetime import datetime, timedelta

from bookables.core.admission import Situation, StartKind, broken_limit, has_room
from bookables.core.availability import free_seats
from bookables.core.priorities import RuleTerms
from bookables.core.quotas import week_of
from bookables.core.spans import MINUTE, Span
from bookables.core.wallclock import EARLIEST

# The most times that are suggested.
MAX_SUGGESTIONS = 3
# Suggestions are at least this far apart, so that they are a real choice.
MIN_SPACING = 30 * MINUTE
# The most spans that are tried on the planner for one refusal.
MAX_TRIES = 12
# An offered start is a multiple of this, such as 10:05 or 10:10.
ROUND_TO = 5 * MINUTE
# The forbid time still allows an offered start this long after it was offered.
TIME_TO_ACCEPT = 5 * MINUTE


def round_down(moment: datetime) -> datetime:
    return moment - (moment - EARLIEST) % ROUND_TO


def round_up(moment: datetime) -> datetime:
    return moment + (EARLIEST - moment) % ROUND_TO


def first_start_to_offer(rule: RuleTerms, now: datetime) -> datetime:
    """Returns the first round start that the rule will still allow after `TIME_TO_ACCEPT`."""
    return round_up(rule.earliest_start(now + TIME_TO_ACCEPT))


def nearest_allowed_span(situation: Situation, asked: Span) -> Span:
    """Returns the span asked for with a round start, moved and shortened as far as the rule's
    forbid time, days ahead and max time require.
    """
    rule = situation.rule
    start = max(round_up(asked.start), first_start_to_offer(rule, situation.now))
    if latest := rule.quota.latest_start(situation.now, situation.site_zone):
        start = min(start, round_down(latest))
    return Span(start, start + min(asked.length, rule.max_time * MINUTE))


def nearest_times(situation: Situation, aim: Span, max_distance: timedelta) -> list[Span]:
    """Returns the spans nearest to `aim` that would be accepted without displacing anyone.

    The nearest comes first, and none starts more than `max_distance` away from `aim`, which must
    have a round start.
    """
    ledger, demands, window = situation.ledger, situation.demands, aim.widened(max_distance)
    alike = sum(demand.seats for demand in demands if demand.profile == demands[0].profile)
    # A class's desktops may have their disks on different nodes.
    anywhere = replace(demands[0], card_ids=frozenset[int]().union(*(d.card_ids for d in demands)))
    steps = free_seats(ledger, anywhere, window, enough=len(demands))
    full = [span for span, free in steps if free < alike]
    first = first_start_to_offer(situation.rule, situation.now)
    starts = {first, aim.start, aim.start - MIN_SPACING, aim.start + MIN_SPACING}
    own = (span for span, _ in situation.owner_bookings)
    week = week_of(aim.start, situation.site_zone)
    # The likely starts are just after something that is in the way, or just early enough to end
    # before it.
    for span in {*full, *situation.desktop_spans, *situation.rule_spans, *own, week}:
        starts.update((round_up(span.end), round_down(span.start - aim.length)))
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
            span.start < first
            or span.start in tried
            or any(abs(span.start - other.start) < MIN_SPACING for other in found)
            or any(span.overlaps(other) for other in full)
            or broken_limit(situation, span, StartKind.CHOSEN)
        ):
            continue
        tried.append(span.start)
        if has_room(situation, span, StartKind.CHOSEN):
            found.append(span)
        for start in (span.start - MIN_SPACING, span.start + MIN_SPACING):
            heapq.heappush(queue, (abs(start - aim.start), start))
    return found
