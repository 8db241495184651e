"""Loads the seats that bookings hold, as holds for the ledger."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import cache
from itertools import pairwise
from typing import Any

from sqlalchemy import bindparam, select

from bookables import clock
from bookables.core.ledger import Hold, Spot, sorted_spots
from bookables.core.lifecycle import BookingState
from bookables.core.spans import MINUTE, Span
from bookables.db import cached_time, fetch_rows, without_index
from bookables.models.bookings import Booking, Seat
from bookables.models.desktops import Desktop
from bookables.models.hardware import Card, Resource
from bookables.services.capacity.usable_cards import UsableCards

_SPAN = (cached_time(Booking.starts_at), cached_time(Booking.ends_at))
_ACTIVE = Booking.state == BookingState.ACTIVE
_SEATS = (
    select(Booking.id, Resource.profile, *_SPAN, _ACTIVE, Booking.memory_mib)
    .add_columns(Booking.priority, Booking.rule_id, Booking.owner_id, Booking.desktop_id)
    .add_columns(Desktop.node_id, Desktop.purpose, Desktop.pool_id)
    .add_columns(Card.node_id, Seat.card_id, Seat.slot)
    .select_from(Booking)
    .join(Resource, Resource.id == Booking.resource_id)
    .join(Desktop, Desktop.id == Booking.desktop_id)
    .join(Seat)
    .join(Card)
)

# An index can narrow the search by a booking's start or by its end, but not by both. For a window
# in the near future most confirmed bookings come later, so the search goes by start. For a window
# further off most come earlier, so it goes by end.
_NEAR = timedelta(days=14)
_CONFIRMED = Booking.state == BookingState.CONFIRMED
_CONFIRMED_BY_START = (
    _CONFIRMED
    # This is always true. The index on the start has the resource before it, so it must be named.
    & Booking.resource_id.in_(select(Resource.id).correlate(None))
    & (without_index(Booking.ends_at) > bindparam("start"))
)
_CONFIRMED_BY_END = _CONFIRMED & (Booking.ends_at > bindparam("start"))
# This condition is repeated on both sides of the OR, since only there can an index test it.
_BEFORE_END = Booking.starts_at < bindparam("end")
_HELD_SOON, _HELD_LATER = (
    _SEATS.where(
        (confirmed & _BEFORE_END) | (_ACTIVE & _BEFORE_END), Booking.id != bindparam("without")
    )
    for confirmed in (_CONFIRMED_BY_START, _CONFIRMED_BY_END)
)


class HeldSeats:
    """Bookings' holds, oldest first, with the booked spans of each desktop and of each rule."""

    def __init__(
        self,
        rows: Sequence[Sequence[Any]],
        now: datetime,
        access: UsableCards,
        avoided: frozenset[int],
    ) -> None:
        holds, keys_of = dict[int, Hold](), defaultdict(list)
        self.of_desktop: dict[int, list[Span]] = defaultdict(list)
        self.of_rule: dict[int, list[Span]] = defaultdict(list)
        # Thousands of bookings share a few seats and a few sets of usable cards.
        spots_on = cache(lambda card, slot: (Spot(card, slot),))
        usable_cards = cache(UsableCards.usable_cards)
        by_owner = access.depends_on_owner
        for row in rows:
            key, profile, start, end, active, mib, priority, rule = row[:8]
            owner, desktop, disk, purpose, pool, node, card, slot = row[8:]
            spots = spots_on(card, slot)
            if hold := holds.get(key):
                holds[key] = hold._replace(spots=sorted_spots(hold.spots + spots))
                continue
            span = Span(start, end)
            if active and span.end <= now:
                # The booking is overdue, but its seat is free only once the node has released it.
                span = Span(span.start, now + MINUTE)
            self.of_desktop[desktop].append(span)
            self.of_rule[rule].append(span)
            usable = usable_cards(
                access.for_booking(key), owner if by_owner else 0, disk, profile, purpose, pool
            )
            if avoided and card not in avoided:
                usable -= avoided
            begun = active or span.start <= now
            if begun and not active:
                span = Span(now, span.end)
            holds[key] = Hold(
                key,
                profile,
                span,
                node,
                spots,
                mib,
                priority,
                usable,
                begun,
                False,
                desktop,
                rule,
            )
            keys_of[desktop].append(key)
        for keys in keys_of.values():
            if len(keys) > 1:
                _tie_back_to_back(holds, keys)
        self.holds = [holds[key] for key in sorted(holds)]


def during(
    window: Span, access: UsableCards, without: Booking | None, avoided: frozenset[int]
) -> HeldSeats:
    """Loads all running bookings and the confirmed ones in the window, except `without`.

    A booking that is not on an `avoided` card already will not be allowed to move to one.
    """
    start = max(window.start, now := clock.now())
    query = _HELD_SOON if window.end - now < _NEAR else _HELD_LATER
    rows = fetch_rows(query, start=start, end=window.end, without=without.id if without else 0)
    return HeldSeats(rows, now, access, avoided)


def _tie_back_to_back(holds: dict[int, Hold], keys: Iterable[int]) -> None:
    """Ties together one desktop's back-to-back holds that have the same seats.

    The desktop keeps running from one booking into the next only while they stay on those seats.
    """
    for key, next_key in pairwise(sorted(keys, key=lambda key: holds[key].span.start)):
        one, other = holds[key], holds[next_key]
        if (one.span.end, one.profile, one.spots) == (other.span.start, other.profile, other.spots):
            holds[key] = one._replace(back_to_back=True)
            holds[next_key] = other._replace(back_to_back=True, fixed=one.fixed)
