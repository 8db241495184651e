"""Reads the seats that bookings hold."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import Any

from sqlalchemy import String, bindparam, cast, func, select

from bookables import clock
from bookables.core.ledger import Hold, Spot, in_order
from bookables.core.lifecycle import BookingState
from bookables.core.spans import MINUTE, Span
from bookables.db import fetch_rows
from bookables.models.bookings import Booking, Seat
from bookables.models.desktops import Desktop
from bookables.models.hardware import Card, Resource
from bookables.services.capacity.usable_cards import UsableCards

# Times come as text, so that each distinct span is parsed once.
SPAN_AS_TEXT = (cast(Booking.starts_at, String), cast(Booking.ends_at, String))
_ACTIVE = Booking.state == BookingState.ACTIVE
_SEATS = (
    select(Booking.id, Resource.profile, *SPAN_AS_TEXT, _ACTIVE, Booking.memory_mib)
    .add_columns(Booking.priority, Booking.rule_id, Booking.owner_id, Booking.desktop_id)
    .add_columns(Desktop.node_id, Desktop.purpose, Desktop.pool_id)
    .add_columns(Card.node_id, Seat.card_id, Seat.slot)
    .select_from(Booking)
    .join(Resource, Resource.id == Booking.resource_id)
    .join(Desktop, Desktop.id == Booking.desktop_id)
    .join(Seat)
    .join(Card)
)
_RUNNING = _SEATS.where(_ACTIVE)
# A search is bounded by only one end of the span. This hides the end from SQLite, which then skips
# all later bookings in place of all earlier ones.
_CONFIRMED_BY_START = (
    (Booking.state == BookingState.CONFIRMED)
    & Booking.resource_id.in_(select(Resource.id).correlate(None))
    & (func.coalesce(Booking.ends_at, Booking.starts_at) > bindparam("start"))
)
_CONFIRMED = (Booking.state == BookingState.CONFIRMED) & (Booking.ends_at > bindparam("start"))
_NEAR = timedelta(days=14)
# It is in each branch, where the index can test it.
_BEFORE_END = Booking.starts_at < bindparam("end")
_HELD_SOON, _HELD_LATER = (
    _SEATS.where(
        (confirmed & _BEFORE_END) | (_ACTIVE & _BEFORE_END), Booking.id != bindparam("without")
    )
    for confirmed in (_CONFIRMED_BY_START, _CONFIRMED)
)


class Holdings:
    """The holds, oldest first, and the spans of each desktop's and each rule's bookings."""

    def __init__(
        self,
        rows: Sequence[Sequence[Any]],
        now: datetime,
        reach: UsableCards,
        avoided: frozenset[int],
    ) -> None:
        holds, keys_of = dict[int, Hold](), defaultdict(list)
        self.of_desktop: dict[int, list[Span]] = defaultdict(list)
        self.of_rule: dict[int, list[Span]] = defaultdict(list)
        for row in rows:
            key, profile, start, end, active, mib, priority, rule, owner, desktop, *rest = row
            disk, purpose, pool, node, card, slot = rest
            spot = Spot(card, slot)
            if hold := holds.get(key):
                holds[key] = hold._replace(spots=in_order([*hold.spots, spot]))
                continue
            span = span_from(start, end)
            if active and span.end <= now:
                # A seat is free only once its host confirms that.
                span = Span(span.start, now + MINUTE)
            self.of_desktop[desktop].append(span)
            self.of_rule[rule].append(span)
            usable = reach.usable_cards(owner, disk, profile, purpose, pool)
            if avoided and card not in avoided:
                usable -= avoided
            begun = active or span.start <= now
            if begun and not active:
                span = Span(now, span.end)
            holds[key] = Hold(key, profile, span, node, (spot,), mib, priority, usable, begun)
            keys_of[desktop].append(key)
        for keys in keys_of.values():
            if len(keys) > 1:
                _tie(holds, keys)
        self.holds = [holds[key] for key in sorted(holds)]


def during(
    window: Span, reach: UsableCards, without: Booking | None, avoided: frozenset[int]
) -> Holdings:
    """None of them may be moved to an `avoided` card."""
    start = max(window.start, now := clock.now())
    query = _HELD_SOON if window.end - now < _NEAR else _HELD_LATER
    rows = fetch_rows(query, start=start, end=window.end, without=without.id if without else 0)
    return Holdings(rows, now, reach, avoided)


def running(reach: UsableCards) -> Holdings:
    return Holdings(fetch_rows(_RUNNING), clock.now(), reach, frozenset())


@lru_cache(maxsize=4096)
def span_from(start: str, end: str) -> Span:
    return Span(*(datetime.fromisoformat(text).replace(tzinfo=UTC) for text in (start, end)))


def _tie(holds: dict[int, Hold], keys: Iterable[int]) -> None:
    """One desktop keeps running across back-to-back bookings only while they share seats."""
    for key, next_key in pairwise(sorted(keys, key=lambda key: holds[key].span.start)):
        one, other = holds[key], holds[next_key]
        if (one.span.end, one.profile, one.spots) == (other.span.start, other.profile, other.spots):
            holds[key] = one._replace(tied=True)
            holds[next_key] = other._replace(tied=True, fixed=one.fixed)
