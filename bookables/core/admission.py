"""Decides whether a request may be booked, and words the refusal if it may not.

The caller gathers everything that matters into a `Situation`. The limits of the person's rule and
quota are checked first, in a fixed order, and the first that is broken gives the refusal. Only then
is `placement` asked for seats.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, tzinfo
from enum import StrEnum

from bookables.core import nvlink
from bookables.core.i18n import _
from bookables.core.ledger import Demand, Ledger
from bookables.core.placement import (
    arrange,
    fits_without_solver,
    on_free_seats,
)
from bookables.core.priorities import RuleTerms
from bookables.core.quotas import Quota, violations
from bookables.core.spans import MINUTE, Load, Span, ceil_minute, peak
from bookables.core.wallclock import format_moment, format_span


class RefusalCode(StrEnum):
    """Why a request was refused. The API returns these values."""

    NO_RULE = "no_rule"
    FORBID_TIME = "forbid_time"
    MAX_TIME = "max_time"
    DESKTOP_BUSY = "desktop_busy"
    QUOTA = "quota"
    MAX_ITEMS = "max_items"
    WOULD_DISPLACE = "would_displace"
    CAPACITY_UNKNOWN = "capacity_unknown"
    NO_CAPACITY = "no_capacity"


class StartKind(StrEnum):
    """How a request got its start time, which decides the limits that apply to it."""

    # The person set or changed the start, so the forbid time applies.
    CHOSEN = "chosen"
    # The person used Start now.
    NOW = "now"
    # The start was accepted earlier, as when a booking is extended or leaves the waiting list.
    KEPT = "kept"


@dataclass(frozen=True, slots=True)
class Refusal:
    """Why a request was refused, as a code and as a sentence for the person."""

    code: RefusalCode
    detail: str
    # For `WOULD_DISPLACE`, the number of bookings that would be displaced.
    displaces: int = 0


@dataclass(frozen=True, slots=True)
class FloatingBooking:
    """A confirmed booking that the site may still move in time, and the limits that it obeys."""

    booking_id: int
    # Where it may lie now. Time that is too near to give its owner notice is left out.
    window: Span
    rule: RuleTerms
    owner_id: int
    # The same as `Situation.owner_bookings`, but with this booking included.
    owner_bookings: tuple[Load, ...] = ()


@dataclass(frozen=True, slots=True)
class Situation:
    """Everything that a decision depends on. If a booking is being changed, it is left out."""

    now: datetime
    rule: RuleTerms
    ledger: Ledger
    # There is one demand for each desktop. Either all of them get their seats, or none does.
    demands: tuple[Demand, ...]
    # The spans for which these desktops are already booked.
    desktop_spans: tuple[Span, ...] = ()
    # The span of each booking under the same rule, for its max items.
    rule_spans: Sequence[Span] = ()
    # The span and number of GPUs of each of the owner's bookings, past ones included. They are
    # loaded only if the rule has a quota.
    owner_bookings: tuple[Load, ...] = ()
    # Weekly hours are counted in the site's zone, so that nobody gains hours by changing theirs.
    site_zone: tzinfo = UTC
    # When the person last used Start now, for the rule's cool-down.
    last_start_now: datetime | None = None
    # The cards of unreachable nodes. They can be booked for later, but not with Start now.
    unreachable_card_ids: frozenset[int] = frozenset()
    # Whether a node that could serve the desktop has never been read.
    unread_nodes: bool = False
    # The zone in which a refusal states times.
    zone: tzinfo = UTC
    # The request may displace only bookings that have a lower priority than this, and that start
    # more than `protected` from now.
    priority: int = 0
    protected: timedelta = timedelta()
    # A class counts toward nobody's personal limits.
    for_class: bool = False
    # The floating bookings that may be moved for the request. The ids of the request's desktops and
    # of its owner show which of them count toward the same limits.
    floating: tuple[FloatingBooking, ...] = ()
    desktop_ids: frozenset[int] = frozenset()
    owner_id: int = 0

    @property
    def victims(self) -> frozenset[int]:
        """The ids of the bookings that the request is allowed to displace."""
        after = self.now + self.protected
        return frozenset(
            hold.booking_id
            for hold in self.ledger.holds
            if hold.priority < self.priority and hold.span.start > after
        )


def broken_limit(situation: Situation, span: Span, start: StartKind) -> Refusal | None:
    """Returns the refusal for the first limit that the request breaks. Seats are not checked."""
    return next(_broken_limits(situation, span, start), None)


def would_accept(situation: Situation, span: Span, start: StartKind) -> bool:
    """Whether the request would be booked as it is, with nobody displaced.

    Whatever offers a time, a card or a profile asks this first. It leaves out the solver, so it can
    miss room that a booking would find, but it never passes a request that would be refused.
    """
    return broken_limit(situation, span, start) is None and has_room(situation, span, start)


def has_room(situation: Situation, span: Span, start: StartKind) -> bool:
    """Checks only the seats for `would_accept`, for a caller that has checked the limits."""
    demands = reachable_demands(situation, start)
    return fits_without_solver(situation.ledger, demands, remaining_span(situation, span))


def _broken_limits(situation: Situation, span: Span, start: StartKind) -> Iterator[Refusal]:
    rule, zone, now = situation.rule, situation.zone, situation.now
    if start is StartKind.CHOSEN and span.start < (earliest := rule.earliest_start(situation.now)):
        past = _("That start is in the past.") + " " if span.start < situation.now - MINUTE else ""
        yield Refusal(
            RefusalCode.FORBID_TIME,
            past
            + _(
                "Your rule, “%(rule)s”, has a forbid time of %(forbid_time)s minutes, so the "
                "earliest start is %(when)s.",
                rule=rule.name,
                forbid_time=rule.forbid_time,
                when=format_moment(earliest, zone, now),
            ),
        )
    # The forbid time ignores seconds, so a start can lie slightly in the past. It is refused once
    # the last quarter of the span has begun, since the shutdown could then be due.
    if start is StartKind.CHOSEN and situation.now >= span.end - span.length / 4:
        yield Refusal(RefusalCode.FORBID_TIME, _("That start is in the past."))
    if start is StartKind.NOW and not rule.start_now:
        yield Refusal(
            RefusalCode.FORBID_TIME,
            _(
                "Your rule, “%(rule)s”, does not allow Start now, and has a forbid time of "
                "%(forbid_time)s minutes.",
                rule=rule.name,
                forbid_time=rule.forbid_time,
            ),
        )
    if span.minutes > rule.max_time:
        yield Refusal(
            RefusalCode.MAX_TIME,
            _(
                "Your rule, “%(rule)s”, has a max time of %(max_time)s minutes, and this "
                "booking would last %(number)s.",
                rule=rule.name,
                max_time=rule.max_time,
                number=-(-span.length // MINUTE),
            ),
        )
    if clash := next((other for other in situation.desktop_spans if other.overlaps(span)), None):
        booked = format_span(clash, zone, now)
        yield Refusal(
            RefusalCode.DESKTOP_BUSY,
            _("This desktop is already booked for %(span)s.", span=booked)
            if len(situation.demands) == 1
            else _("One of these desktops is already booked for %(span)s.", span=booked),
        )
    if start is StartKind.NOW and situation.last_start_now is not None:
        again = situation.last_start_now + rule.cooldown * MINUTE
        if rule.cooldown and situation.now < again:
            yield Refusal(
                RefusalCode.QUOTA,
                _(
                    "Your rule, “%(rule)s”, has a cool-down of %(cooldown)s minutes between uses "
                    "of Start now. You can use it again from %(when)s.",
                    rule=rule.name,
                    cooldown=rule.cooldown,
                    when=format_moment(ceil_minute(again), zone, now),
                ),
            )
    asked = (span, situation.demands[0].seats)
    quota = Quota(days_ahead=rule.quota.days_ahead) if situation.for_class else rule.quota
    for violation in violations(
        rule.name, quota, situation.owner_bookings, asked, situation.now, situation.site_zone, zone
    ):
        yield Refusal(RefusalCode.QUOTA, violation)
    if not could_reach_max_items(situation):
        return
    items = peak(((other, 1) for other in situation.rule_spans), remaining_span(situation, span))
    if items + len(situation.demands) > rule.max_items:
        yield Refusal(
            RefusalCode.MAX_ITEMS,
            _(
                "Your rule, “%(rule)s”, has max items of %(max_items)s: that many desktops at "
                "once, for all of its people together. For part of that time, %(items)s are "
                "booked.",
                rule=rule.name,
                max_items=rule.max_items,
                items=items,
            ),
        )


def could_reach_max_items(situation: Situation) -> bool:
    """Whether the rule has enough bookings to be full, which is quicker than adding them up."""
    return len(situation.rule_spans) + len(situation.demands) > situation.rule.max_items


def remaining_span(situation: Situation, span: Span) -> Span:
    """Returns the part of the span that still needs seats. For a running booking, it starts now."""
    return Span(situation.now, span.end) if span.contains(situation.now) else span


def reachable_demands(situation: Situation, start: StartKind) -> Sequence[Demand]:
    """Returns the demands, without the cards of unreachable nodes if the request is Start now."""
    if start is not StartKind.NOW:
        return situation.demands
    unreachable = situation.unreachable_card_ids
    return [replace(demand, card_ids=demand.card_ids - unreachable) for demand in situation.demands]


def explain_no_room(situation: Situation, span: Span, start: StartKind) -> Refusal:
    """Explains why no seats were found.

    It lifts the seat cap, the nodes' memory, the changeover gap and the rule for NVLink one at a
    time, and names the first without which the request would fit.
    """
    ledger, demands = situation.ledger, situation.demands
    demand = next((demand for demand in demands if not demand.card_ids), demands[0])
    skipped_unreachable = start is StartKind.NOW and situation.unreachable_card_ids
    if situation.unread_nodes or (skipped_unreachable and arrange(ledger, demands, span)):
        return Refusal(
            RefusalCode.CAPACITY_UNKNOWN,
            _(
                "Capacity cannot be confirmed yet: a node that could serve this desktop is "
                "not answering. Try again shortly."
            ),
        )
    near = ledger.narrowed(span.widened(ledger.changeover))
    cap = ledger.caps.get(demand.profile)
    if not demand.card_ids:
        detail = _("No card that this desktop can use offers %(profile)s.", profile=demand.profile)
    elif never := nvlink.problem(ledger.cards, demand):
        detail = never
    elif cap is not None and on_free_seats(replace(near, caps={}), demands, span):
        detail = _(
            "At most %(cap)s %(profile)s seats may be in use at once, and they are booked.",
            cap=cap,
            profile=demand.profile,
        )
    elif _could_lack_memory(near, demands) and on_free_seats(
        replace(near, memory={}), demands, span
    ):
        detail = _(
            "A %(profile)s seat is free then, but its node lacks the %(memory_mib)s MiB "
            "of memory that this desktop needs.",
            profile=demand.profile,
            memory_mib=demand.memory_mib,
        )
    elif near.needs_gaps and on_free_seats(replace(near, changeover=timedelta()), demands, span):
        detail = _(
            "A card is free then, but it needs %(number)s minutes to change its mode "
            "between bookings.",
            number=ledger.changeover // MINUTE,
        )
    elif _fits_without_links(near, demands, span):
        detail = _(
            "Enough %(profile)s cards are free then, but only by splitting cards that "
            "NVLink joins. A desktop must have a whole group.",
            profile=demand.profile,
        )
    elif (seats := sum(demand.seats for demand in demands)) > 1:
        detail = _("There are not %(seats)s seats free for all of that time.", seats=seats)
    else:
        detail = _("No %(profile)s seat is free for all of that time.", profile=demand.profile)
    return Refusal(RefusalCode.NO_CAPACITY, detail)


def _could_lack_memory(ledger: Ledger, demands: Sequence[Demand]) -> bool:
    """Whether some node would lack memory if the demands and all of its bookings ran together."""
    asked, booked = sum(demand.memory_mib for demand in demands), Counter[int]()
    for hold in ledger.holds:
        booked[hold.node_id] += hold.memory_mib
    return any(booked[node_id] + asked > budget for node_id, budget in ledger.memory.items())


def _fits_without_links(ledger: Ledger, demands: Sequence[Demand], span: Span) -> bool:
    if not nvlink.linked_profiles(ledger.cards):
        return False
    unlinked = [replace(card, nvlink_group=frozenset()) for card in ledger.cards]
    return on_free_seats(replace(ledger, cards=unlinked), demands, span) is not None
