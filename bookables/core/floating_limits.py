"""Checks the limits of people's rules while floating bookings are being moved in time.

Bookings share limits: one desktop has one booking at a time, a rule has its max items, and an owner
has a quota. So whether one may lie at a span depends on where the others lie at that moment.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import TypeVar

from bookables.core.admission import FloatingBooking, Situation, StartKind, broken_limit
from bookables.core.ledger import Demand, Ledger
from bookables.core.planner.floating import Entry
from bookables.core.priorities import RuleTerms
from bookables.core.spans import Span

Item = TypeVar("Item")
# The key of the request's entry, which is that of its first desktop on the board.
REQUEST = -1


class FloatingLimits:
    """Serves as a timetable's limits. It asks `broken_limit`, just as a new booking does."""

    def __init__(
        self, ledger: Ledger, floating: Sequence[FloatingBooking], now: datetime, site_zone: tzinfo
    ) -> None:
        self.ledger, self._now, self._site_zone = ledger, now, site_zone
        self._floating = {each.booking_id: each for each in floating}
        self.windows = {each.booking_id: each.window for each in floating}
        self._holds = {h.booking_id: h for h in ledger.holds if h.booking_id in self._floating}
        # The spans of the bookings that stay where they are, by desktop and by rule.
        self._of_desktop: dict[int, list[Span]] = defaultdict(list)
        self._of_rule: dict[int, list[Span]] = defaultdict(list)
        for hold in ledger.holds:
            if hold.booking_id not in self._floating:
                self._of_desktop[hold.desktop_id].append(hold.span)
                self._of_rule[hold.rule_id].append(hold.span)
        # Each entry's situation, as it would be without any floating booking.
        self._alone = {key: self._situation_of(key) for key in self._holds}
        self._start = StartKind.KEPT
        self._asked: Span | None = None

    def add_request(self, situation: Situation, start: StartKind, asked: Span | None) -> None:
        """Adds the request. `asked` is its whole span if it is fixed, and None if it floats.

        The board has only what is left of a running booking, but its max time counts all of it.
        """
        holds = self._holds.values()
        self._start, self._asked = start, asked
        self._alone[REQUEST] = replace(
            situation,
            desktop_spans=without(
                situation.desktop_spans,
                (hold.span for hold in holds if hold.desktop_id in situation.desktop_ids),
            ),
            rule_spans=tuple(self._of_rule[situation.rule.id]),
            owner_bookings=self._without_floating(
                situation.owner_bookings, situation.owner_id, situation.rule
            ),
        )

    def __call__(self, entry: Entry, span: Span, entries: Mapping[int, Entry]) -> bool:
        if (own := self._alone.get(entry.key)) is None:
            # A fixed booking that only looks for another card is within its limits already.
            return True
        desktop_spans, owner_bookings = [*own.desktop_spans], [*own.owner_bookings]
        rule_spans = [*own.rule_spans]
        for key, other in entries.items():
            if other.span is None or other is entry:
                continue
            theirs = self._alone[key]
            if not own.desktop_ids.isdisjoint(theirs.desktop_ids):
                desktop_spans.append(other.span)
            if theirs.rule.id == own.rule.id:
                rule_spans += [other.span] * len(theirs.demands)
            if not theirs.for_class and _share_a_quota(theirs, own.owner_id, own.rule):
                owner_bookings.append((other.span, theirs.demands[0].seats))
        # With fewer bookings than its max items the rule cannot be full, so none are added up.
        may_be_full = len(rule_spans) + len(own.demands) > own.rule.max_items
        situation = replace(
            own,
            desktop_spans=tuple(desktop_spans),
            rule_spans=tuple(rule_spans) if may_be_full else (),
            owner_bookings=tuple(owner_bookings),
        )
        if entry.key == REQUEST:
            return broken_limit(situation, self._asked or span, self._start) is None
        return broken_limit(situation, span, StartKind.KEPT) is None

    def _situation_of(self, key: int) -> Situation:
        booking, hold = self._floating[key], self._holds[key]
        use = self._without_floating(booking.owner_bookings, booking.owner_id, booking.rule)
        return Situation(
            self._now,
            booking.rule,
            self.ledger,
            (Demand(hold.profile, hold.usable, len(hold.spots)),),
            desktop_spans=tuple(self._of_desktop[hold.desktop_id]),
            rule_spans=self._of_rule[hold.rule_id],
            owner_bookings=use,
            site_zone=self._site_zone,
            desktop_ids=frozenset([hold.desktop_id]),
            owner_id=booking.owner_id,
        )

    def _without_floating(
        self, use: Sequence[tuple[Span, int]], owner_id: int, rule: RuleTerms
    ) -> tuple[tuple[Span, int], ...]:
        """Returns an owner's bookings without those that float."""
        floating = (
            (hold.span, len(hold.spots))
            for key, hold in self._holds.items()
            if _share_a_quota(self._floating[key], owner_id, rule)
        )
        return without(use, floating) if use else ()


def without(items: Sequence[Item], taken: Iterable[Item]) -> tuple[Item, ...]:
    """Returns the items, less one for each that is in `taken`."""
    return tuple((Counter(items) - Counter(taken)).elements())


def _share_a_quota(other: Situation | FloatingBooking, owner_id: int, rule: RuleTerms) -> bool:
    return (other.owner_id, other.rule.family) == (owner_id, rule.family)
