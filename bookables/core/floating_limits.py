"""Checks the limits of people's rules while floating bookings are being moved in time.

Bookings share limits: one desktop has one booking at a time, a rule has its max items, and an owner
has a quota. So whether one may lie at a span depends on where the others lie at that moment.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, tzinfo
from functools import cache
from typing import TypeVar

from bookables.core.admission import FloatingBooking, Situation, StartKind, broken_limit
from bookables.core.ledger import ALWAYS, Demand, Ledger
from bookables.core.planner.floating import Entry
from bookables.core.priorities import RuleTerms
from bookables.core.spans import Span, peak

Item = TypeVar("Item")
# Names one limit that bookings can share, such as ("desktop", 7).
Shared = tuple[str | int, ...]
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
        # The keys of the entries that share each limit.
        self._sharing: dict[Shared, list[int]] = defaultdict(list)
        for hold in ledger.holds:
            if booking := self._floating.get(hold.booking_id):
                for limit in _shared_limits([hold.desktop_id], booking.rule, booking.owner_id):
                    self._sharing[limit].append(hold.booking_id)
            else:
                self._of_desktop[hold.desktop_id].append(hold.span)
                self._of_rule[hold.rule_id].append(hold.span)
        self._most_items = cache(self._count_most_items)
        # Each entry's situation, as it would be without any floating booking.
        self._alone = {key: self._situation_of(key) for key in self._holds}
        self._start = StartKind.KEPT
        self._asked: Span | None = None

    def add_request(self, situation: Situation, start: StartKind, asked: Span | None) -> None:
        """Adds the request. `asked` is its whole span if it is fixed, and None if it floats.

        The board has only what is left of a running booking, but its max time counts all of it.
        """
        self._start, self._asked = start, asked
        same_desktop = (
            hold.span for hold in self._holds.values() if hold.desktop_id in situation.desktop_ids
        )
        self._alone[REQUEST] = replace(
            situation,
            desktop_spans=without(situation.desktop_spans, same_desktop),
            rule_spans=self._of_rule[situation.rule.id],
            owner_bookings=self._without_floating(
                situation.owner_bookings, situation.owner_id, situation.rule
            ),
        )
        # A class counts toward nobody's personal quota.
        owner_id = 0 if situation.for_class else situation.owner_id
        for limit in _shared_limits(situation.desktop_ids, situation.rule, owner_id):
            self._sharing[limit].append(REQUEST)

    def __call__(self, entry: Entry, span: Span, entries: Mapping[int, Entry]) -> bool:
        if (own := self._alone.get(entry.key)) is None:
            # A fixed booking that only looks for another card is within its limits already.
            return True

        def others(limit: Shared) -> Iterator[tuple[Span, Situation]]:
            for key in self._sharing[limit]:
                if key != entry.key and (there := entries[key].span):
                    yield there, self._alone[key]

        on_desktops = (at for key in own.desktop_ids for at, _ in others(("desktop", key)))
        of_owner = others(("owner", own.owner_id, own.rule.family))
        rule_spans: list[Span] = []
        if self._most_items(own.rule.id) > own.rule.max_items:
            rule_spans += (other for other in own.rule_spans if other.overlaps(span))
            for there, theirs in others(("rule", own.rule.id)):
                rule_spans += [there] * len(theirs.demands)
        situation = replace(
            own,
            desktop_spans=(*own.desktop_spans, *on_desktops),
            rule_spans=rule_spans,
            owner_bookings=(*own.owner_bookings, *((at, s.demands[0].seats) for at, s in of_owner)),
        )
        if entry.key == REQUEST:
            return broken_limit(situation, self._asked or span, self._start) is None
        return broken_limit(situation, span, StartKind.KEPT) is None

    def _count_most_items(self, rule_id: int) -> int:
        """Returns how many desktops the rule could have at once, wherever its bookings float.

        Most rules cannot become full, and then their thousands of bookings need not be added up.
        """
        loads = [(span, 1) for span in self._of_rule[rule_id]]
        for key in self._sharing["rule", rule_id]:
            loads.append((self.windows.get(key, ALWAYS), len(self._alone[key].demands)))
        return peak(loads, ALWAYS)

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
            (self._holds[key].span, len(self._holds[key].spots))
            for key in self._sharing["owner", owner_id, rule.family]
        )
        return without(use, floating) if use else ()


def without(items: Sequence[Item], taken: Iterable[Item]) -> tuple[Item, ...]:
    """Returns the items, less one for each that is in `taken`."""
    return tuple((Counter(items) - Counter(taken)).elements())


def _shared_limits(desktop_ids: Iterable[int], rule: RuleTerms, owner_id: int) -> list[Shared]:
    desktops: list[Shared] = [("desktop", key) for key in desktop_ids]
    return [*desktops, ("rule", rule.id), ("owner", owner_id, rule.family)]
