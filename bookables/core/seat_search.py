"""Finds the seats for a request whose situation is known, or words why there are none."""

from dataclasses import replace
from datetime import datetime

from bookables.core import floating_placement, placement
from bookables.core.admission import (
    Refusal,
    RefusalCode,
    Situation,
    StartKind,
    broken_limit,
    explain_no_room,
    reachable_demands,
    remaining_span,
)
from bookables.core.floating_limits import FloatingLimits
from bookables.core.floating_placement import Wanted
from bookables.core.i18n import _, ngettext
from bookables.core.placement import Arrangement
from bookables.core.planner.programs import Solver
from bookables.core.priorities import RuleTerms
from bookables.core.quotas import week_of
from bookables.core.spans import MINUTE, Span
from bookables.core.wallclock import format_minutes, format_moment

# Other bookings count toward these limits, so moving a floating one can lift such a refusal.
SHARED_LIMITS = (RefusalCode.DESKTOP_BUSY, RefusalCode.QUOTA, RefusalCode.MAX_ITEMS)


def arrange_without_search(
    situation: Situation,
    span: Span,
    start: StartKind,
    proposal: Arrangement | None = None,
    finish_by: datetime | None = None,
    *,
    within_limits: bool = True,
) -> Arrangement | None:
    """Returns free seats or, failing that, the `proposal` if it is still valid.

    `within_limits` says whether the request, as it was asked, has passed `broken_limit`. This does
    no search, so it is quick enough to run under the write lock.
    """
    ledger, demands = situation.ledger, reachable_demands(situation, start)
    rest, victims = remaining_span(situation, span), situation.victims if proposal else ()
    if within_limits and (found := placement.on_free_seats(ledger, demands, rest)):
        return found
    if proposal is None:
        return None
    if proposal.span is None:
        valid = within_limits and placement.still_works(ledger, demands, rest, proposal, victims)
    else:
        limits, wanted = _as_floating(situation, span, start, finish_by)
        # What is left of a running booking has become shorter since the proposal was made.
        proposal = proposal if finish_by else replace(proposal, span=rest)
        valid = floating_placement.still_works(limits, proposal, wanted, victims)
    return proposal if valid else None


def arrange_or_refuse(
    situation: Situation,
    span: Span,
    start: StartKind,
    solve: Solver | None,
    finish_by: datetime | None = None,
    *,
    displacing: bool,
) -> Arrangement | Refusal:
    """Searches for seats, moving other bookings if necessary.

    With `finish_by`, the request may lie later than `span`. `displacing` says that the requester
    has agreed to displace others. Start now never displaces.
    """
    victims = frozenset() if start is StartKind.NOW else situation.victims
    rest = remaining_span(situation, span)
    if finish_by or situation.floating:
        limits, wanted = _as_floating(situation, span, start, finish_by)
        found = floating_placement.arrange(limits, wanted, solve, victims)
    elif refusal := broken_limit(situation, span, start):
        return refusal
    else:
        demands = reachable_demands(situation, start)
        found = placement.arrange(situation.ledger, demands, rest, solve, victims)
    if found is None:
        if finish_by:
            return _explain_no_time(situation, span, start, finish_by)
        return broken_limit(situation, span, start) or explain_no_room(situation, rest, start)
    if found.displaced and not displacing:
        count = len(found.displaced)
        detail = ngettext(
            "There is room only by displacing %(num)s booking of lower priority.",
            "There is room only by displacing %(num)s bookings of lower priority.",
            count,
        )
        return Refusal(RefusalCode.WOULD_DISPLACE, detail, count)
    return found


def could_float_past(refusal: Refusal, situation: Situation, span: Span) -> bool:
    """Whether a floating request that has this refusal might be allowed at a later time."""
    if refusal.code is RefusalCode.FORBID_TIME:
        return span.start >= situation.now - MINUTE and span.minutes <= situation.rule.max_time
    return refusal.code in SHARED_LIMITS


def first_floating_start(rule: RuleTerms, now: datetime, span: Span, start: StartKind) -> datetime:
    """Returns where a floating request's window begins, which the forbid time may make later."""
    return max(span.start, rule.earliest_start(now)) if start is StartKind.CHOSEN else span.start


def _as_floating(
    situation: Situation, span: Span, start: StartKind, finish_by: datetime | None
) -> tuple[FloatingLimits, Wanted]:
    demands = reachable_demands(situation, start)
    limits = FloatingLimits(
        situation.ledger, situation.floating, situation.now, situation.site_zone
    )
    limits.add_request(situation, start, None if finish_by else span)
    if finish_by is None:
        rest = remaining_span(situation, span)
        return limits, Wanted(demands, rest, rest.length)
    first = min(first_floating_start(situation.rule, situation.now, span, start), finish_by)
    return limits, Wanted(demands, Span(first, finish_by), span.length)


def _explain_no_time(
    situation: Situation, span: Span, start: StartKind, finish_by: datetime
) -> Refusal:
    """Explains why a floating request fits nowhere in its window.

    A limit is named only if it rules out every start. Otherwise the seats are what is lacking.
    """
    first = first_floating_start(situation.rule, situation.now, span, start)
    last = finish_by - span.length
    own = (other for other, _gpus in situation.owner_bookings)
    week = week_of(first, situation.site_zone)
    in_the_way = (*situation.desktop_spans, *situation.rule_spans, *own, week)
    starts = sorted(at for at in {first, last, *(s.end for s in in_the_way)} if first <= at <= last)
    spans = (span.starting(at) for at in starts)
    allowed = next((each for each in spans if not broken_limit(situation, each, start)), None)
    if allowed is None:
        asked = span.starting(first) if starts else span
        if refusal := broken_limit(situation, asked, start):
            return refusal
    refusal = explain_no_room(situation, allowed or span, start)
    if refusal.code is not RefusalCode.NO_CAPACITY:
        return refusal
    deadline = format_moment(finish_by, situation.zone, situation.now)
    detail = _(
        "There is no room for %(length)s that end by %(deadline)s.",
        length=format_minutes(span.minutes),
        deadline=deadline,
    )
    cause = _("At the first possible start: %(cause)s", cause=refusal.detail)
    return replace(refusal, detail=f"{detail} {cause}")
