"""Suggests other times that would work to someone whose request was refused."""

import heapq
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo

from bookables.core.admission import Situation, StartKind, broken_limit, could_reach_max_items
from bookables.core.availability import free_seats
from bookables.core.placement import RoomFinder
from bookables.core.priorities import RuleTerms
from bookables.core.quotas import week_of
from bookables.core.spans import MINUTE, Span, levels
from bookables.core.wallclock import EARLIEST

# The most times that are suggested.
MAX_SUGGESTIONS = 3
# Suggestions are at least this far apart, so that they are a real choice.
MIN_SPACING = 30 * MINUTE
# A try looks for free seats at one span. This is the most tries for one desktop, and a class has
# fewer, in proportion to its size.
MAX_TRIES = 1000
# A search also moves other bookings, which is far slower, and more so the more there are. So this
# number is divided by the number of bookings, to give the searches that are made.
SEARCH_WORK = 12_000
MIN_SEARCHES, MAX_SEARCHES = 3, 12
# Within this distance of the time asked for, every round start is tried for one desktop.
CLOSE = timedelta(hours=8)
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


def nearest_allowed_span(asked: Span, rule: RuleTerms, now: datetime, site_zone: tzinfo) -> Span:
    """Returns the span asked for with a round start, moved and shortened as far as the rule's
    forbid time, days ahead and max time require.
    """
    start = max(round_up(asked.start), first_start_to_offer(rule, now))
    if latest := rule.quota.latest_start(now, site_zone):
        start = min(start, round_down(latest))
    return Span(start, start + min(asked.length, rule.max_time * MINUTE))


def nearest_times(
    situation: Situation,
    room: RoomFinder,
    aim: Span,
    distances: tuple[timedelta, timedelta],
    nearer: Sequence[Span] = (),
) -> list[Span]:
    """Returns the spans nearest to `aim` that would be accepted without displacing anyone.

    It adds to the `nearer` ones that are known already, and the nearest comes first. `distances`
    has the least and the most by which a start may differ from that of `aim`, which must be round.
    `room` has the situation's ledger, and covers those distances.
    """
    (least, most), demands = distances, situation.demands
    ruled_out = _ruled_out(situation, aim.widened(most))
    first = first_start_to_offer(situation.rule, situation.now)
    starts = {first, aim.start - least, aim.start + least} | _likely_starts(
        situation, aim, ruled_out
    )
    queue = sorted((abs(start - aim.start), start) for start in starts)
    most_tries = max(MAX_SEARCHES, MAX_TRIES // len(demands))
    searches = min(
        MAX_SEARCHES, max(MIN_SEARCHES, SEARCH_WORK // (len(situation.ledger.holds) + 1))
    )
    found, searched, tried = [span.start for span in nearer], list[datetime](), set[datetime]()
    while (
        queue and queue[0][0] <= most and len(found) < MAX_SUGGESTIONS and len(tried) < most_tries
    ):
        distance, start = heapq.heappop(queue)
        span = aim.starting(start)
        if (
            start < first
            or distance < least
            or start in tried
            or any(span.overlaps(other) for other in ruled_out)
            or broken_limit(situation, span, StartKind.CHOSEN)
        ):
            continue
        tried.add(start)
        step = ROUND_TO if distance < CLOSE and len(demands) == 1 else MIN_SPACING
        if not _is_close(start, found):
            fits = room.has_room(demands, span, moving=False)
            if not fits and len(searched) < searches and not _is_close(start, searched):
                searched.append(start)
                fits = room.has_room(demands, span, moving=True)
            if fits:
                found.append(start)
                step = MIN_SPACING
        for neighbour in (start - step, start + step):
            heapq.heappush(queue, (abs(neighbour - aim.start), neighbour))
    return [aim.starting(start) for start in found]


def _likely_starts(situation: Situation, aim: Span, ruled_out: list[Span]) -> set[datetime]:
    """Returns the starts just after something that is in the way, or that end just before it."""
    starts = {aim.start - MIN_SPACING, aim.start + MIN_SPACING}
    own = (span for span, _ in situation.owner_bookings)
    for span in {*ruled_out, *own, week_of(aim.start, situation.site_zone)}:
        starts.update((round_up(span.end), round_down(span.start - aim.length)))
    return starts


def _ruled_out(situation: Situation, window: Span) -> list[Span]:
    """Returns when the seats are too few, a desktop is booked, or the rule has its max items."""
    demands = situation.demands
    alike = sum(demand.seats for demand in demands if demand.profile == demands[0].profile)
    # A class's desktops may have their disks on different nodes.
    anywhere = replace(demands[0], card_ids=frozenset[int]().union(*(d.card_ids for d in demands)))
    steps = free_seats(situation.ledger, anywhere, window, enough=len(demands))
    spans = [span for span, free in steps if free < alike]
    if could_reach_max_items(situation):
        items = levels(((span, 1) for span in situation.rule_spans), window)
        spans += [span for span, count in items if count + len(demands) > situation.rule.max_items]
    return [*spans, *situation.desktop_spans]


def _is_close(start: datetime, others: list[datetime]) -> bool:
    return any(abs(start - other) < MIN_SPACING for other in others)
