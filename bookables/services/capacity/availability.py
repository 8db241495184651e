"""What is free, for the API and for a desktop's calendar."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import cache

from sqlalchemy import ColumnElement, bindparam, func, select

from bookables import clock
from bookables.core.admission import Situation
from bookables.core.availability import Bundle, Changes, by_count, capped, free_seats
from bookables.core.ledger import Demand, Hold
from bookables.core.lifecycle import BookingState
from bookables.core.spans import MINUTE, Load, Span, levels
from bookables.core.text import is_plain
from bookables.core.wallclock import LATEST
from bookables.db import db, fetch_all, fetch_rows
from bookables.errors import Invalid
from bookables.models.bookings import Booking, Seat
from bookables.models.desktops import Desktop
from bookables.models.hardware import Card, Node, Resource
from bookables.models.people import User
from bookables.services.base import permissions
from bookables.services.base.site import get_site
from bookables.services.capacity import held_seats, snapshot
from bookables.services.capacity.usable_cards import UsableCards
from bookables.services.hardware.card_offers import load_cards

LONGEST_RANGE = timedelta(days=366)
_TRAITS = (Card.node_id, Card.usable, Booking.memory_mib, Booking.priority, Booking.rule_id)
_ALIKE = (
    select(Resource.profile, *held_seats.SPAN_AS_TEXT, *_TRAITS)
    .add_columns(func.count(), func.count(Booking.id.distinct()))
    .select_from(Booking)
    .join(Resource)
    .join(Seat)
    .join(Card)
    .where(Booking.state == BookingState.CONFIRMED, Booking.ends_at > bindparam("start"))
    .where(Booking.starts_at >= bindparam("since"), Booking.starts_at < bindparam("end"))
    .group_by(Booking.starts_at, Booking.ends_at, Resource.profile, *_TRAITS)
)


class Shade(StrEnum):
    PAST = "past"
    TOO_SOON = "too_soon"
    FULL = "full"
    # Full, but with bookings that this person could displace.
    DISPLACE = "displace"
    RULE_FULL = "rule_full"
    FREE = "free"


@dataclass(frozen=True)
class Stretch:
    span: Span
    shade: Shade


def check_window(window: Span) -> None:
    if window.end <= window.start:
        raise Invalid({"to": "The end of the range must be after its start."})
    if window.length > LONGEST_RANGE:
        raise Invalid({"to": f"Ask for at most {LONGEST_RANGE.days} days at a time."})


def seats_of_profile(actor: User, profile: str, window: Span) -> list[Load]:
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
    reach = UsableCards(cards)
    demand = Demand(profile, reach.usable_cards(actor.id, None, profile))
    now = clock.now()
    begun = held_seats.running(reach).holds
    booked = (
        (Booking.state == BookingState.CONFIRMED)
        & (Booking.ends_at > max(wide.start, now))
        & (Booking.starts_at < wide.end)
    )
    offered: list[Load] = []
    every_card = set(db.session.scalars(select(Card.id)))
    # Bookings move only among the nodes that reach their disks.
    for uri in {node.uri for node in nodes}:
        node_ids = {node.id for node in nodes if node.uri == uri}
        group = [card for card in cards if card.node_id in node_ids]
        card_ids = {card.id for card in group}
        if not card_ids & demand.card_ids:
            continue
        running = [hold for hold in begun if hold.spots[0].card_id in card_ids]
        others = every_card - card_ids
        changes = _changes(booked & Seat.card_id.not_in(others) if others else booked, running)
        offered += by_count(group, changes, running, demand, window, gap)
    steps = list(levels(offered, window))
    if resource.seat_cap is None:
        return steps
    own = _changes(booked & (Booking.resource_id == resource.id), begun)[profile]
    in_use = [(Span(moment, LATEST), change) for moment, change in own.items()]
    return capped(steps, resource.seat_cap, in_use, window)


def _changes(condition: ColumnElement[bool], begun: Sequence[Hold]) -> Changes:
    """The database does the adding, since a large site's week has many thousands of seats."""
    names = dict(db.session.execute(select(Resource.id, Resource.profile)).all())
    query = (
        select(Booking.resource_id, *held_seats.SPAN_AS_TEXT, func.count())
        .join(Seat)
        .where(condition)
    )
    query = query.group_by(Booking.resource_id, Booking.starts_at, Booking.ends_at)
    by_text: dict[int, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    with db.session.connection().execute(query) as result:
        for resource_id, start, end, seats in result.cursor.fetchall():
            by_moment = by_text[resource_id]
            by_moment[start] += seats
            by_moment[end] -= seats
    moment = cache(lambda text: datetime.fromisoformat(text).replace(tzinfo=UTC))
    changes: dict[str, dict[datetime, int]] = defaultdict(lambda: defaultdict(int))
    for resource_id, by_moment in by_text.items():
        changes[names[resource_id]].update((moment(text), n) for text, n in by_moment.items())
    for hold in begun:
        changes[hold.profile][hold.span.start] += len(hold.spots)
        changes[hold.profile][hold.span.end] -= len(hold.spots)
    return changes


class _Later:
    """The bookings that start from `since` on, added up by the database."""

    def __init__(self, situation: Situation, since: datetime, window: Span) -> None:
        self.all: list[Bundle] = []
        # Those that the person cannot displace, and the desktops under the person's rule.
        self.staying: list[Bundle] = []
        self.items: list[Load] = []
        nodes = {card.node_id for card in situation.ledger.cards}
        protected_until = situation.now + situation.protected
        for row in fetch_rows(_ALIKE, since=since, start=window.start, end=window.end):
            profile, start, end, node, usable, mib, priority, rule_id, seats, desktops = row
            span = held_seats.span_from(start, end)
            bundle = Bundle(profile, span, node, usable and node in nodes, seats, mib * desktops)
            self.all.append(bundle)
            if priority >= situation.priority or span.start <= protected_until:
                self.staying.append(bundle)
            if rule_id == situation.rule.id:
                self.items.append((span, desktops))


def shading(desktop: Desktop, window: Span) -> list[Stretch]:
    """Stretches that cover the window. Raises `Refused` if the owner cannot book at all."""
    check_window(window)
    present = Span(now := clock.now(), now + MINUTE)
    situation = snapshot.load_situation([desktop], window, held_in=present)
    rule, gap = situation.rule, situation.ledger.changeover
    opens = max(now, rule.earliest_start(now))
    stretches = [
        Stretch(span.clipped(window), shade)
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
    later = _Later(situation, present.end + gap, rest.widened(gap))
    full = taken = [span for span, free in free_seats(ledger, demand, rest, later.all) if not free]
    if full and (victims or len(later.staying) < len(later.all)):
        staying = [hold for hold in ledger.holds if hold.booking_id not in victims]
        steps = free_seats(replace(ledger, holds=staying), demand, rest, later.staying)
        taken = [span for span, free in steps if not free]
    items = levels([*((span, 1) for span in situation.rule_spans), *later.items], rest)
    # Each cause has its own bit, so that their sum tells which apply.
    closed = [(span, 1) for span in full] + [(span, 2) for span in taken]
    closed += [(span, 4) for span, used in items if used >= rule.max_items]
    shades = (Shade.FREE, Shade.DISPLACE, Shade.FREE, Shade.FULL, *[Shade.RULE_FULL] * 4)
    return stretches + [Stretch(span, shades[weight]) for span, weight in levels(closed, rest)]
