"""Whether a request may be booked: every limit, in the order in which refusals are given."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, tzinfo
from enum import StrEnum

from bookables.core.ledger import Ledger
from bookables.core.placement import Demand, Placement, first_fit
from bookables.core.priorities import RuleTerms
from bookables.core.quotas import excesses
from bookables.core.spans import MINUTE, Load, Span, ceil_minute, peak
from bookables.core.wallclock import say_moment, say_span

# How far from the time asked for a refusal looks for one that works.
SEARCH_REACH = timedelta(days=7)


class Code(StrEnum):
    NO_RULE = "no_rule"
    FORBID_TIME = "forbid_time"
    MAX_TIME = "max_time"
    DESKTOP_BUSY = "desktop_busy"
    QUOTA = "quota"
    MAX_ITEMS = "max_items"
    WOULD_DISPLACE = "would_displace"
    CAPACITY_UNKNOWN = "capacity_unknown"
    NO_CAPACITY = "no_capacity"


class Start(StrEnum):
    """How a request came by its start."""

    CHOSEN = "chosen"
    NOW = "now"
    KEPT = "kept"


@dataclass(frozen=True, slots=True)
class Refusal:
    code: Code
    detail: str


@dataclass(frozen=True, slots=True)
class Situation:
    """All that a decision rests on. A booking that is being changed is left out of it."""

    now: datetime
    rule: RuleTerms
    ledger: Ledger
    demand: Demand
    desktop_spans: tuple[Span, ...] = ()
    rule_spans: tuple[Span, ...] = ()
    # The owner's bookings, past ones too, with their GPUs. Loaded only if the rule has a quota.
    own_use: tuple[Load, ...] = ()
    # Weeks are the site's, so that changing one's zone gains no hours.
    site_zone: tzinfo = UTC
    last_start_now: datetime | None = None
    # Cards on nodes that do not answer just now. They take no start now.
    silent_card_ids: frozenset[int] = frozenset()
    # Whether a node that could serve the desktop has never been read.
    unread_nodes: bool = False
    zone: tzinfo = UTC


def judge(situation: Situation, span: Span, start: Start) -> Placement | Refusal:
    return next(_broken_limits(situation, span, start), None) or _place(situation, span, start)


def nearest_fit(situation: Situation, asked: Span) -> Span | None:
    """The closest span that would be accepted, shortened to the max time if need be."""
    rule = situation.rule
    length = min(asked.length, rule.max_time * MINUTE)
    earliest = max(rule.earliest_start(situation.now), ceil_minute(situation.now))
    taken = {*situation.desktop_spans, *situation.rule_spans}
    taken.update(hold.span for hold in situation.ledger.holds)
    starts = {asked.start, earliest}
    for span in taken:
        starts.update((ceil_minute(span.end), span.start - length))
    aim = max(asked.start, earliest)
    for start in sorted(starts, key=lambda moment: (abs(moment - aim), moment)):
        if abs(start - aim) > SEARCH_REACH:
            break
        candidate = Span(start, start + length)
        if start >= earliest and isinstance(judge(situation, candidate, Start.CHOSEN), Placement):
            return candidate
    return None


def _broken_limits(situation: Situation, span: Span, start: Start) -> Iterator[Refusal]:
    rule, zone = situation.rule, situation.zone
    named = f"Your rule, “{rule.name}”,"
    if start is Start.CHOSEN and span.start < (earliest := rule.earliest_start(situation.now)):
        past = "That start is in the past. " if span.start < situation.now - MINUTE else ""
        yield Refusal(
            Code.FORBID_TIME,
            f"{past}{named} has a forbid time of {rule.forbid_time} minutes, "
            f"so the earliest start is {say_moment(earliest, zone)}.",
        )
    if start is Start.NOW and not rule.start_now:
        yield Refusal(
            Code.FORBID_TIME,
            f"{named} does not allow Start now, and has a forbid time of "
            f"{rule.forbid_time} minutes.",
        )
    if span.minutes > rule.max_time:
        yield Refusal(
            Code.MAX_TIME,
            f"{named} has a max time of {rule.max_time} minutes, "
            f"and this booking would last {-(-span.length // MINUTE)}.",
        )
    if clash := next((other for other in situation.desktop_spans if other.overlaps(span)), None):
        yield Refusal(
            Code.DESKTOP_BUSY, f"This desktop is already booked for {say_span(clash, zone)}."
        )
    if start is Start.NOW and situation.last_start_now is not None:
        again = situation.last_start_now + rule.cooldown * MINUTE
        if rule.cooldown and situation.now < again:
            yield Refusal(
                Code.QUOTA,
                f"{named} has a cool-down of {rule.cooldown} minutes between uses of Start now. "
                f"You can use it again from {say_moment(ceil_minute(again), zone)}.",
            )
    asked = (span, situation.demand.seats)
    for excess in excesses(
        rule.quota, situation.own_use, asked, situation.now, situation.site_zone
    ):
        yield Refusal(Code.QUOTA, f"{named} {excess}")
    items = peak(((other, 1) for other in situation.rule_spans), _ahead(situation, span))
    if items >= rule.max_items:
        yield Refusal(
            Code.MAX_ITEMS,
            f"{named} has max items of {rule.max_items}: that many desktops at once, for all of "
            "its people together. They are all booked for part of that time.",
        )


def _ahead(situation: Situation, span: Span) -> Span:
    """What has passed of a running booking needs no room."""
    return Span(situation.now, span.end) if span.holds(situation.now) else span


def _place(situation: Situation, span: Span, start: Start) -> Placement | Refusal:
    ledger, demand, span = situation.ledger, situation.demand, _ahead(situation, span)
    silent = situation.silent_card_ids if start is Start.NOW else frozenset()
    answering = replace(demand, card_ids=demand.card_ids - silent)
    if placement := first_fit(ledger, answering, span):
        return placement
    if situation.unread_nodes or (silent and first_fit(ledger, demand, span)):
        return Refusal(
            Code.CAPACITY_UNKNOWN,
            "Capacity cannot be confirmed yet: a machine that could serve this desktop is not "
            "answering. Try again shortly.",
        )
    if not demand.card_ids:
        return Refusal(
            Code.NO_CAPACITY, f"No card that this desktop can use offers {demand.profile}."
        )
    if not ledger.within_cap(demand.profile, demand.seats, span):
        cap = ledger.caps[demand.profile]
        return Refusal(
            Code.NO_CAPACITY,
            f"At most {cap} {demand.profile} seats may be in use at once, and they are booked.",
        )
    if first_fit(Ledger(ledger.cards, ledger.holds, {}), demand, span):
        return Refusal(
            Code.NO_CAPACITY,
            f"A {demand.profile} seat is free then, but its machine lacks the "
            f"{demand.memory_mib} MiB of memory that this desktop needs.",
        )
    return Refusal(Code.NO_CAPACITY, f"No {demand.profile} seat is free for all of that time.")
