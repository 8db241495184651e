"""Has the database add up confirmed bookings, of which a week of a large site has thousands.

Each column that the bookings are grouped by makes the query slower. So it groups only by what makes
a difference on this site: the owner, for example, only if a card pool or a fleet is restricted.
"""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import Select, bindparam, func, select

from bookables.core.availability import BookingTotals, Group
from bookables.core.ledger import Demand, Ledger
from bookables.core.lifecycle import BookingState
from bookables.core.spans import Load, Span
from bookables.db import cached_time, fetch_rows
from bookables.models.bookings import Booking, Seat
from bookables.models.desktops import Desktop
from bookables.models.fleets import Purpose
from bookables.models.hardware import Card, Node, Resource
from bookables.services.capacity import snapshot
from bookables.services.capacity.usable_cards import UsableCards

_PROFILES = select(Resource.id, Resource.profile)
_CARD_IDS = select(Card.id)
_LARGEST_DESKTOP = select(func.max(Desktop.memory_mib)).where(Desktop.deleted_at.is_(None))
_COLUMNS: dict[str, Any] = {
    "resource": Booking.resource_id,
    "node": Card.node_id,
    "usable": Card.usable,
    "memory": Booking.memory_mib,
    "owner": Booking.owner_id,
    "pool": Desktop.pool_id,
    "purpose": Desktop.purpose,
    "priority": Booking.priority,
    "rule": Booking.rule_id,
}
_BY_NODE = ("resource", "node", "usable", "memory")


class LaterBookings:
    """Adds up the confirmed bookings in a window that start at `since` or later.

    The caller's ledger holds the earlier ones.
    """

    def __init__(
        self,
        ledger: Ledger,
        nodes: Sequence[Node],
        access: UsableCards,
        window: Span,
        since: datetime,
    ) -> None:
        self._ledger, self._nodes, self._access = ledger, nodes, access
        self._times = {"since": since, "start": window.start, "end": window.end}
        self._avoided = snapshot.avoided_cards(nodes, ledger.cards)
        self._profiles = {row.id: row.profile for row in fetch_rows(_PROFILES)}
        by_owner = access.fleets.depends_on_owner or access.pools.depends_on_owner
        by_desktop = access.disks.joins_nodes or access.fleets.depends_on_purpose
        self._columns = _BY_NODE + ("owner",) * by_owner + ("pool", "purpose") * by_desktop

    def totals(self, demand: Demand) -> BookingTotals:
        """Returns the totals of all the bookings, in as much detail as this demand needs."""
        columns, elsewhere = self._columns, []
        if self._seats_alone_matter(demand):
            columns = ("resource",)
            on_ledger = {card.id for card in self._ledger.cards}
            elsewhere = [key for (key,) in fetch_rows(_CARD_IDS) if key not in on_ledger]
        query, totals = _query(columns), BookingTotals()
        query = query.where(Seat.card_id.not_in(elsewhere)) if elsewhere else query
        group_of = self._grouper(columns)
        for row in fetch_rows(query, **self._times):
            start, end, seats, desktops = row[:4]
            totals.add(group_of(row[4:]), start, end, seats, desktops)
        return totals

    def ranked(
        self, priority: int, protected_until: datetime, rule_id: int
    ) -> tuple[BookingTotals, BookingTotals, list[Load]]:
        """Returns the totals of the bookings that this priority cannot displace and of those that
        it can, and the number of desktops that are booked under the rule.
        """
        staying, displaceable, rule_items = BookingTotals(), BookingTotals(), []
        group_of = self._grouper(self._columns)
        for row in fetch_rows(_query(("priority", "rule", *self._columns)), **self._times):
            start, end, seats, desktops, its_priority, its_rule_id = row[:6]
            totals = (
                staying if its_priority >= priority or start <= protected_until else displaceable
            )
            totals.add(group_of(row[6:]), start, end, seats, desktops)
            if its_rule_id == rule_id:
                rule_items.append((Span(start, end), desktops))
        return staying, displaceable, rule_items

    def _seats_alone_matter(self, demand: Demand) -> bool:
        """Whether it makes no difference which node each booking is on.

        That is so if every booking can use every card of its profile, the demand's profile has no
        cap, and no node can run out of memory even with the largest desktop on each of its seats.
        """
        ledger = self._ledger
        if self._columns != _BY_NODE or self._avoided or demand.profile in ledger.caps:
            return False
        if len({node.uri for node in self._nodes}) > 1 or any(n.drained for n in self._nodes):
            return False
        ((largest,),) = fetch_rows(_LARGEST_DESKTOP)
        needed = dict.fromkeys(ledger.memory, 0)
        for card in (card for card in ledger.cards if card.node_id in needed):
            needed[card.node_id] += max(card.seats.values()) * max(largest or 0, demand.memory_mib)
        return all(needed[node_id] <= budget for node_id, budget in ledger.memory.items())

    def _grouper(self, columns: Sequence[str]) -> Callable[[tuple[Any, ...]], Group]:
        """Returns a cached function from the values of these columns to the bookings' group."""

        @cache
        def group_of(values: tuple[Any, ...]) -> Group:
            row = dict(zip(columns, values, strict=True))
            profile, node_id = self._profiles[row["resource"]], row.get("node")
            own = frozenset(card.id for card in self._ledger.cards if card.node_id == node_id)
            if node_id is not None and not (own and row["usable"]):
                return Group(profile, frozenset(), node_id, row["memory"])
            purpose = row.get("purpose", Purpose.DESKTOPS)
            card_ids = self._access.usable_cards(
                row.get("owner", 0), node_id, profile, purpose, row.get("pool")
            )
            if not own & self._avoided:
                card_ids -= self._avoided
            # A booking may stay on a node that it could no longer be moved to.
            card_ids = card_ids if own & card_ids else card_ids | own
            return Group(profile, card_ids, node_id, row.get("memory", 0))

        return group_of


@cache
def _query(names: tuple[str, ...]) -> Select[*tuple[Any, ...]]:
    """Selects the start, end, seats and desktops of each total, and then the named columns."""
    columns = [_COLUMNS[name] for name in names]
    desktops = func.count(Booking.id.distinct()) if "memory" in names else func.count()
    query = (
        select(cached_time(Booking.starts_at), cached_time(Booking.ends_at))
        .add_columns(func.count(), desktops, *columns)
        .select_from(Booking)
        .join(Seat)
        .where(Booking.state == BookingState.CONFIRMED, Booking.ends_at > bindparam("start"))
        .where(Booking.starts_at >= bindparam("since"), Booking.starts_at < bindparam("end"))
        .group_by(Booking.resource_id, Booking.starts_at, Booking.ends_at)
        .group_by(*(column for column in columns if column is not Booking.resource_id))
    )
    query = query.join(Card, Card.id == Seat.card_id) if "node" in names else query
    return query.join(Desktop, Desktop.id == Booking.desktop_id) if "pool" in names else query
