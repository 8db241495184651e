"""Has the database add up confirmed bookings, of which a week of a large site has thousands.

Each column that the bookings are grouped by makes the query slower. So it groups only by what makes
a difference on this site: the owner, for example, only if a card pool or a fleet is restricted.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import datetime
from functools import cache, partial
from typing import Any

from sqlalchemy import Select, bindparam, func, select

from bookables.core import nvlink
from bookables.core.availability import BookingTotals, Group
from bookables.core.ledger import ALWAYS, Demand, Ledger
from bookables.core.lifecycle import BookingState
from bookables.core.spans import Load, Span
from bookables.db import cached_time, fetch_rows
from bookables.models.bookings import Booking, Seat
from bookables.models.desktops import Desktop
from bookables.models.fleets import Purpose
from bookables.models.hardware import Card, Resource
from bookables.services.capacity import hourly_totals, snapshot
from bookables.services.capacity.usable_cards import UsableCards

_PROFILES = select(Resource.id, Resource.profile)
_CARD_IDS = select(Card.id).order_by(Card.id)
_TOTALS = (
    select(cached_time(Booking.starts_at), cached_time(Booking.ends_at), func.count())
    .select_from(Booking)
    .join(Seat)
    .where(Booking.state == BookingState.CONFIRMED, Booking.ends_at > bindparam("start"))
    .where(Booking.starts_at >= bindparam("since"), Booking.starts_at < bindparam("end"))
    # This is always true. The index on the start has the resource before it, so it must be named.
    .where(Booking.resource_id.in_(select(Resource.id).correlate(None)))
    .group_by(Booking.resource_id, Booking.starts_at, Booking.ends_at)
)
_SEATS = _TOTALS.add_columns(Booking.resource_id, func.max(Booking.memory_mib))
_SEATS_HERE = _SEATS.where(Seat.card_id.not_in(bindparam("elsewhere")))
# The totals are kept in memory, so a change to any of these columns must have a trigger in
# `models/booking_stamps.py`.
_COLUMNS: dict[str, Any] = {
    "resource": Booking.resource_id,
    "node": Card.node_id,
    "usable": Card.usable,
    "memory": Booking.memory_mib,
    "owner": Booking.owner_id,
    "booking": Booking.id,
    "pool": Desktop.pool_id,
    "purpose": Desktop.purpose,
    "gpus": Desktop.gpu_count,
    "priority": Booking.priority,
    "rule": Booking.rule_id,
}
_BY_NODE = ("resource", "node", "usable", "memory")


class LaterBookings:
    """Adds up the confirmed bookings in a window that are not in its ledger."""

    def __init__(self, ledger: Ledger, access: UsableCards, window: Span, held_in: Span) -> None:
        """`held_in` is the span whose bookings the ledger was loaded with."""
        self._ledger, self._access, self._nodes = ledger, access, access.disks.nodes([Desktop()])
        since, wide = held_in.end + ledger.changeover, window.widened(ledger.changeover)
        self._rows_of = partial(hourly_totals.rows_of, window=wide, since=since)
        self._avoided = snapshot.avoided_cards(self._nodes, ledger.cards)
        self._profiles = {row.id: row.profile for row in fetch_rows(_PROFILES)}
        self._columns: tuple[str, ...] = _BY_NODE
        if access.fleets.depends_on_owner or access.pools.depends_on_owner:
            self._columns += ("owner",)
        if access.disks.joins_nodes or access.fleets.depends_on_purpose:
            self._columns += ("pool", "purpose")
        if access.depends_on_booking:
            self._columns += ("booking",)
        if nvlink.linked_profiles(ledger.cards):
            self._columns += ("gpus",)

    def totals(self, demand: Demand) -> BookingTotals:
        """Returns the totals of all the bookings, in as much detail as this demand needs."""
        # It may make no difference which node each booking is on, which is much cheaper to count.
        alike = self._can_move_anywhere() and demand.profile not in self._ledger.caps
        if alike and self._has_ample_memory(demand.memory_mib):
            totals, largest_mib = self._seats_by_profile()
            if self._has_ample_memory(largest_mib):
                return totals
        totals, group_of = BookingTotals(), self._grouper()
        for row in self._rows_of(_query(self._columns)):
            start, end, seats, desktops = row[:4]
            totals.add(group_of(row[4:]), start, end, seats, desktops)
        return totals

    def ranked(
        self, priority: int, protected_until: datetime, rule_id: int
    ) -> tuple[BookingTotals, BookingTotals, list[Load]]:
        """Returns the totals of the bookings that this priority cannot displace and of those that
        it can, and the number of desktops that are booked under the rule.
        """
        staying, displaceable = BookingTotals(), BookingTotals()
        group_of, item_changes = self._grouper(), defaultdict[datetime, int](int)
        for row in self._rows_of(_query(("priority", "rule", *self._columns))):
            start, end, seats, desktops, its_priority, its_rule_id = row[:6]
            totals = (
                staying if its_priority >= priority or start <= protected_until else displaceable
            )
            totals.add(group_of(row[6:]), start, end, seats, desktops)
            if its_rule_id == rule_id:
                item_changes[start] += desktops
                item_changes[end] -= desktops
        rule_items = [(Span(moment, ALWAYS.end), n) for moment, n in item_changes.items()]
        return staying, displaceable, rule_items

    def _can_move_anywhere(self) -> bool:
        """Whether every booking can use every card that offers its profile."""
        one_libvirt = len({node.uri for node in self._nodes}) == 1
        all_open = not (self._avoided or any(node.drained for node in self._nodes))
        return self._columns == _BY_NODE and one_libvirt and all_open

    def _has_ample_memory(self, desktop_mib: int) -> bool:
        """Whether each node has the memory for a desktop of this size on every one of its seats."""
        seats: Counter[int] = Counter()
        for card in self._ledger.cards:
            seats[card.node_id] += max(card.seats.values())
        return all(seats[key] * desktop_mib <= mib for key, mib in self._ledger.memory.items())

    def _seats_by_profile(self) -> tuple[BookingTotals, int]:
        """Returns totals of the seats alone, and the memory of the largest booked desktop."""
        card_ids, totals = frozenset(card.id for card in self._ledger.cards), BookingTotals()
        elsewhere = tuple(key for (key,) in fetch_rows(_CARD_IDS) if key not in card_ids)
        rows = (
            self._rows_of(_SEATS_HERE, elsewhere=elsewhere) if elsewhere else self._rows_of(_SEATS)
        )
        changes_of = {
            key: totals.seats[Group(profile, card_ids)] for key, profile in self._profiles.items()
        }
        sizes = {hold.memory_mib for hold in self._ledger.holds}
        for start, end, seats, resource_id, mib in rows:
            changes = changes_of[resource_id]
            changes[start] += seats
            changes[end] -= seats
            sizes.add(mib)
        return totals, max(sizes, default=0)

    def _grouper(self) -> Callable[[tuple[Any, ...]], Group]:
        """Returns a cached function from the values of the columns to the bookings' group."""
        cards_on = defaultdict(set)
        for card in self._ledger.cards:
            cards_on[card.node_id].add(card.id)

        @cache
        def group_of(values: tuple[Any, ...]) -> Group:
            row = dict(zip(self._columns, values, strict=True))
            profile, node_id = self._profiles[row["resource"]], row["node"]
            own = cards_on[node_id]
            if not (own and row["usable"]):
                return Group(profile, frozenset(), node_id, row["memory"])
            purpose = row.get("purpose", Purpose.DESKTOPS)
            card_ids = self._access.for_booking(row.get("booking", 0)).usable_cards(
                row.get("owner", 0), node_id, profile, purpose, row.get("pool")
            )
            if self._avoided and not own & self._avoided:
                card_ids -= self._avoided
            # A booking may stay on a node that it could no longer be moved to.
            card_ids = card_ids if own & card_ids else card_ids | own
            return Group(profile, card_ids, node_id, row["memory"], row.get("gpus", 1))

        return group_of


@cache
def _query(names: tuple[str, ...]) -> Select[*tuple[Any, ...]]:
    """Selects the start, end, seats and desktops of each total, and then the named columns."""
    columns = [_COLUMNS[name] for name in names]
    query = _TOTALS.add_columns(func.count(Booking.id.distinct()), *columns).group_by(*columns)
    query = query.join(Card, Card.id == Seat.card_id)
    needs_desktop = "pool" in names or "gpus" in names
    return query.join(Desktop, Desktop.id == Booking.desktop_id) if needs_desktop else query
