"""Reports free seats over time, for the API and for a desktop's calendar.

Both get their count from `core.availability.free_seats`. This module loads what it counts.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum

from sqlalchemy import ColumnElement, bindparam, func, select

from bookables import clock
from bookables.core.admission import Situation
from bookables.core.availability import (
    BookingTotal,
    SeatChanges,
    free_seats,
    side_by_side,
    within_cap,
)
from bookables.core.ledger import Demand, Ledger
from bookables.core.lifecycle import BookingState
from bookables.core.spans import MINUTE, Load, Span, levels
from bookables.core.text import is_plain
from bookables.core.wallclock import LATEST
from bookables.db import cached_time, db, fetch_all, fetch_rows
from bookables.errors import Invalid
from bookables.models.bookings import Booking, Seat
from bookables.models.desktops import Desktop
from bookables.models.hardware import Card, Node, Resource
from bookables.models.people import User
from bookables.models.storage import StoragePool
from bookables.services.base import permissions
from bookables.services.base.site import get_site
from bookables.services.capacity import held_seats, snapshot
from bookables.services.capacity.usable_cards import UsableCards
from bookables.services.hardware.card_offers import load_cards
from bookables.services.storage.storage_pools import DiskAccess

LONGEST_RANGE = timedelta(days=366)
_SPAN = (cached_time(Booking.starts_at), cached_time(Booking.ends_at))
_GROUPED_BY = (Card.node_id, Card.usable, Booking.memory_mib, Booking.priority, Booking.rule_id)
_BOOKING_TOTALS = (
    select(Resource.profile, *_SPAN, *_GROUPED_BY)
    .add_columns(func.count(), func.count(Booking.id.distinct()))
    .select_from(Booking)
    .join(Resource)
    .join(Seat)
    .join(Card)
    .where(Booking.state == BookingState.CONFIRMED, Booking.ends_at > bindparam("start"))
    .where(Booking.starts_at >= bindparam("since"), Booking.starts_at < bindparam("end"))
    .group_by(Booking.starts_at, Booking.ends_at, Resource.profile, *_GROUPED_BY)
)


class Shade(StrEnum):
    """What a desktop's calendar shows for a span of time."""

    PAST = "past"
    TOO_SOON = "too_soon"
    FULL = "full"
    # No seat is free, but this person could displace a booking to get one.
    DISPLACE = "displace"
    # The person's rule has reached its max items.
    RULE_FULL = "rule_full"
    FREE = "free"


@dataclass(frozen=True)
class ShadedSpan:
    span: Span
    shade: Shade


def check_window(window: Span) -> None:
    """Raises `Invalid` if a requested range is empty or too long."""
    if window.end <= window.start:
        raise Invalid({"to": "The end of the range must be after its start."})
    if window.length > LONGEST_RANGE:
        raise Invalid({"to": f"Ask for at most {LONGEST_RANGE.days} days at a time."})


def free_seats_of_profile(actor: User, profile: str, window: Span) -> list[Load]:
    """Returns the seats of a profile that are free to the actor, on all nodes together."""
    check_window(window)
    query = select(Resource).filter_by(profile=profile)
    resource = db.session.scalar(query) if is_plain(profile) else None
    if not resource or not (
        actor.is_admin or permissions.is_shared_with(resource.share_list, actor)
    ):
        raise Invalid({"profile": "No profile of that name is open to you."})
    nodes = fetch_all(select(Node))
    gap = get_site().changeover_minutes * MINUTE
    wide = window.widened(gap)
    cards, _ = load_cards(nodes, wide)
    disks = DiskAccess()
    access = UsableCards(cards, disks)
    demand = Demand(profile, access.usable_cards(actor.id, None, profile))
    running = held_seats.running(access).holds
    booked = (
        (Booking.state == BookingState.CONFIRMED)
        & (Booking.ends_at > max(wide.start, clock.now()))
        & (Booking.starts_at < wide.end)
    )
    free: list[Load] = []
    every_card = set(db.session.scalars(select(Card.id)))
    for node_ids in _node_groups(nodes, disks, booked):
        group = [card for card in cards if card.node_id in node_ids]
        card_ids = {card.id for card in group}
        if card_ids & demand.card_ids:
            others = every_card - card_ids
            changes = _seat_changes(booked & Seat.card_id.not_in(others) if others else booked)
            ledger = Ledger(group, running, changeover=gap)
            free += free_seats(ledger, demand, window, seat_changes=changes)
    steps = list(levels(free, window))
    if resource.seat_cap is None:
        return steps
    # The cap is on the whole site, so it is applied to the sum of the groups.
    own = _seat_changes(booked & (Booking.resource_id == resource.id)).get(profile, {})
    in_use = [(Span(moment, LATEST), change) for moment, change in own.items()]
    in_use += [(hold.span, len(hold.spots)) for hold in running if hold.profile == profile]
    return within_cap(steps, resource.seat_cap, in_use, window)


def _node_groups(
    nodes: Sequence[Node], disks: DiskAccess, booked: ColumnElement[bool]
) -> set[frozenset[int]]:
    """Splits the nodes into groups, so that no booking can move from one group to another.

    A booking can move to any node that has access to its desktop's disk. A shared storage pool
    therefore joins its nodes into one group if a `booked` desktop has its disk in that pool.
    """
    groups = {disks.node_ids(node.id, None) for node in nodes}
    if len(groups) == 1:
        return groups
    shared_disks = (
        select(Desktop.node_id, Desktop.pool_id)
        .join(StoragePool)
        .where(StoragePool.shared, Desktop.id.in_(select(Booking.desktop_id).where(booked)))
        .distinct()
    )
    for node_id, pool_id in fetch_rows(shared_disks):
        with_access = disks.node_ids(node_id, pool_id)
        joined = {group for group in groups if group & with_access}
        groups = groups - joined | {frozenset[int]().union(*joined)}
    return groups


def _seat_changes(condition: ColumnElement[bool]) -> SeatChanges:
    """Has the database add up the seats of the matching bookings, of which there are thousands."""
    profiles = dict(db.session.execute(select(Resource.id, Resource.profile)).all())
    query = (
        select(Booking.resource_id, *_SPAN, func.count())
        .join(Seat)
        .where(condition)
        .group_by(Booking.resource_id, Booking.starts_at, Booking.ends_at)
    )
    changes: dict[int, dict[datetime, int]] = defaultdict(lambda: defaultdict(int))
    for resource_id, start, end, seats in fetch_rows(query):
        by_moment = changes[resource_id]
        by_moment[start] += seats
        by_moment[end] -= seats
    return {profiles[resource_id]: by_moment for resource_id, by_moment in changes.items()}


class _LaterBookings:
    """The confirmed bookings that start at `since` or later, added up by the database."""

    def __init__(self, situation: Situation, since: datetime, window: Span) -> None:
        self.all: list[BookingTotal] = []
        # These are the bookings that the person cannot displace.
        self.staying: list[BookingTotal] = []
        # These count the desktops that are booked under the person's rule.
        self.rule_items: list[Load] = []
        nodes = {card.node_id for card in situation.ledger.cards}
        protected_until = situation.now + situation.protected
        for row in fetch_rows(_BOOKING_TOTALS, since=since, start=window.start, end=window.end):
            profile, start, end, node, usable, mib, priority, rule_id, seats, desktops = row
            span, on_ledger = Span(start, end), usable and node in nodes
            total = BookingTotal(profile, span, node, on_ledger, seats, mib * desktops)
            self.all.append(total)
            if priority >= situation.priority or start <= protected_until:
                self.staying.append(total)
            if rule_id == situation.rule.id:
                self.rule_items.append((span, desktops))


def calendar_shading(desktop: Desktop, window: Span) -> list[ShadedSpan]:
    """Returns the shades of a desktop's calendar, as spans that cover the window.

    Raises `Refused` if the owner cannot book at all.
    """
    check_window(window)
    present = Span(now := clock.now(), now + MINUTE)
    situation = snapshot.load_situation([desktop], window, held_in=present)
    rule, gap = situation.rule, situation.ledger.changeover
    opens = max(now, rule.earliest_start(now))
    stretches = [
        ShadedSpan(span.clipped(window), shade)
        for span, shade in (
            (Span(window.start, now), Shade.PAST),
            (Span(now, opens), Shade.TOO_SOON),
        )
        if span.start < span.end and span.overlaps(window)
    ]
    if opens >= window.end:
        return stretches
    rest = Span(max(opens, window.start), window.end)
    ledger, (demand,), victims = situation.ledger, situation.demands, situation.victims
    later = _LaterBookings(situation, present.end + gap, rest.widened(gap))
    full = still_full = _when_full(free_seats(ledger, demand, rest, later.all))
    if full and (victims or len(later.staying) < len(later.all)):
        staying = [hold for hold in ledger.holds if hold.booking_id not in victims]
        after_displacing = replace(ledger, holds=staying)
        still_full = _when_full(free_seats(after_displacing, demand, rest, later.staying))
    items = levels([*((span, 1) for span in situation.rule_spans), *later.rule_items], rest)
    rule_full = [(span, 1) for span, used in items if used >= rule.max_items]
    steps = side_by_side(rest, full, still_full, rule_full)
    return stretches + [ShadedSpan(span, _shade(*causes)) for span, causes in steps]


def _when_full(steps: Sequence[Load]) -> list[Load]:
    """Returns a load of 1 for each step that has no free seat."""
    return [(span, 1) for span, free in steps if not free]


def _shade(full: int, full_after_displacing: int, rule_full: int) -> Shade:
    if rule_full:
        return Shade.RULE_FULL
    if not full:
        return Shade.FREE
    return Shade.FULL if full_after_displacing else Shade.DISPLACE
