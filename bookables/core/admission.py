"""Whether a request may be booked: every limit, in the order in which refusals are given."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, tzinfo
from enum import StrEnum

from bookables.core.ledger import Demand, Ledger
from bookables.core.placement import Arrangement, arrange, on_free_seats, still_works
from bookables.core.planner.programs import Solver
from bookables.core.priorities import RuleTerms
from bookables.core.quotas import Quota, excesses
from bookables.core.spans import MINUTE, Load, Span, ceil_minute, peak
from bookables.core.wallclock import say_moment, say_span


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
    # How many bookings would be displaced.
    displaces: int = 0


@dataclass(frozen=True, slots=True)
class Situation:
    """All that a decision rests on. A booking that is being changed is left out of it."""

    now: datetime
    rule: RuleTerms
    ledger: Ledger
    # One a desktop. They get their seats all together, or not at all.
    demands: tuple[Demand, ...]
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
    # The request displaces only bookings below this priority, which start later than this.
    priority: int = 0
    protected: timedelta = timedelta()
    # A class counts toward nobody's personal limits.
    for_class: bool = False

    @property
    def victims(self) -> frozenset[int]:
        after = self.now + self.protected
        return frozenset(
            hold.booking_id
            for hold in self.ledger.holds
            if hold.priority < self.priority and hold.span.start > after
        )


def broken_limit(situation: Situation, span: Span, start: Start) -> Refusal | None:
    return next(_broken_limits(situation, span, start), None)


def without_planning(
    situation: Situation, span: Span, start: Start, proposal: Arrangement | None = None
) -> Arrangement | None:
    """Quick enough for the write lock: free seats, or else a proposal that still works."""
    ledger, demands, span = situation.ledger, _answering(situation, start), ahead(situation, span)
    if found := on_free_seats(ledger, demands, span):
        return found
    if proposal and still_works(ledger, demands, span, proposal, situation.victims):
        return proposal
    return None


def plan(
    situation: Situation, span: Span, start: Start, solve: Solver | None, *, displacing: bool
) -> Arrangement | Refusal:
    """`displacing` is the requester's consent. Start now displaces nobody."""
    span = ahead(situation, span)
    victims = frozenset() if start is Start.NOW else situation.victims
    found = arrange(situation.ledger, _answering(situation, start), span, solve, victims)
    if found is None:
        return why_not(situation, span, start)
    if found.displaced and not displacing:
        count = len(found.displaced)
        bookings = "1 booking" if count == 1 else f"{count} bookings"
        detail = f"There is room only by displacing {bookings} of lower priority."
        return Refusal(Code.WOULD_DISPLACE, detail, count)
    return found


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
    # Seconds on the clock are ignored, but not so far that the shutdown could already be due.
    if start is Start.CHOSEN and situation.now >= span.end - span.length / 4:
        yield Refusal(Code.FORBID_TIME, "That start is in the past.")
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
        which = "This desktop" if len(situation.demands) == 1 else "One of these desktops"
        yield Refusal(Code.DESKTOP_BUSY, f"{which} is already booked for {say_span(clash, zone)}.")
    if start is Start.NOW and situation.last_start_now is not None:
        again = situation.last_start_now + rule.cooldown * MINUTE
        if rule.cooldown and situation.now < again:
            yield Refusal(
                Code.QUOTA,
                f"{named} has a cool-down of {rule.cooldown} minutes between uses of Start now. "
                f"You can use it again from {say_moment(ceil_minute(again), zone)}.",
            )
    asked = (span, situation.demands[0].seats)
    quota = Quota(days_ahead=rule.quota.days_ahead) if situation.for_class else rule.quota
    for excess in excesses(quota, situation.own_use, asked, situation.now, situation.site_zone):
        yield Refusal(Code.QUOTA, f"{named} {excess}")
    items = peak(((other, 1) for other in situation.rule_spans), ahead(situation, span))
    if items + len(situation.demands) > rule.max_items:
        yield Refusal(
            Code.MAX_ITEMS,
            f"{named} has max items of {rule.max_items}: that many desktops at once, for all of "
            f"its people together. For part of that time, {items} are booked.",
        )


def ahead(situation: Situation, span: Span) -> Span:
    """What has passed of a running booking needs no room."""
    return Span(situation.now, span.end) if span.holds(situation.now) else span


def _answering(situation: Situation, start: Start) -> Sequence[Demand]:
    if start is not Start.NOW:
        return situation.demands
    silent = situation.silent_card_ids
    return [replace(demand, card_ids=demand.card_ids - silent) for demand in situation.demands]


def why_not(situation: Situation, span: Span, start: Start) -> Refusal:
    ledger, demands = situation.ledger, situation.demands
    demand = next((demand for demand in demands if not demand.card_ids), demands[0])
    silenced = start is Start.NOW and situation.silent_card_ids
    if situation.unread_nodes or (silenced and arrange(ledger, demands, span)):
        return Refusal(
            Code.CAPACITY_UNKNOWN,
            "Capacity cannot be confirmed yet: a machine that could serve this desktop is not "
            "answering. Try again shortly.",
        )
    near = ledger.narrowed(span.widened(ledger.changeover))
    cap = ledger.caps.get(demand.profile)
    if not demand.card_ids:
        detail = f"No card that this desktop can use offers {demand.profile}."
    elif cap is not None and on_free_seats(replace(near, caps={}), demands, span):
        detail = f"At most {cap} {demand.profile} seats may be in use at once, and they are booked."
    elif on_free_seats(replace(near, memory={}), demands, span):
        detail = (
            f"A {demand.profile} seat is free then, but its machine lacks the "
            f"{demand.memory_mib} MiB of memory that this desktop needs."
        )
    elif on_free_seats(replace(near, changeover=timedelta()), demands, span):
        detail = (
            f"A card is free then, but it needs {ledger.changeover // MINUTE} minutes to change "
            "its mode between bookings."
        )
    elif (seats := sum(demand.seats for demand in demands)) > 1:
        detail = f"There are not {seats} seats free for all of that time."
    else:
        detail = f"No {demand.profile} seat is free for all of that time."
    return Refusal(Code.NO_CAPACITY, detail)
