"""Reads the cards, and what is booked on them, into the core's ledger."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from functools import cache
from itertools import pairwise

from sqlalchemy import ColumnElement, func, select

from bookables import clock
from bookables.core.admission import Code, Refusal, Situation
from bookables.core.ledger import (
    CardOffer,
    Demand,
    Hold,
    Ledger,
    Pin,
    Shape,
    Spot,
    guest_memory_budget,
    in_order,
)
from bookables.core.lifecycle import BookingState
from bookables.core.priorities import RuleTerms
from bookables.core.spans import MINUTE, Span
from bookables.db import db
from bookables.errors import Refused
from bookables.models.bookings import Booking, Seat
from bookables.models.desktops import Desktop
from bookables.models.fleets import Purpose
from bookables.models.hardware import Card, CardProfile, Node, Resource
from bookables.models.people import User
from bookables.models.plans import Plan
from bookables.services import access, allowances, card_state, readings, rules, storage
from bookables.services.fleet_gates import Gates
from bookables.services.site import get_site, zone_of
from hypervisor.model import Mode


class Reach:
    """Which cards a desktop can use: for a request, a calendar, and a booking that is moved."""

    def __init__(self, cards: Sequence[CardOffer]) -> None:
        self.gates = Gates(cards)
        self._pools = card_state.PoolGate()
        self._disks = storage.DiskReach()
        self._offering = cache(
            lambda node_ids, profile: frozenset(
                card.id for card in cards if profile in card.seats and card.node_id in node_ids
            )
        )

    def usable_cards(
        self,
        owner_id: int,
        node_id: int | None,
        profile: str,
        purpose: Purpose = Purpose.DESKTOPS,
        pool_id: int | None = None,
    ) -> frozenset[int]:
        """`node_id` is where the desktop's disk is. None stands for any desktop of the owner's."""
        card_ids = self._offering(self._disks.node_ids(node_id, pool_id), profile)
        return self._pools.open_to(owner_id, self.gates.narrow(card_ids, owner_id, purpose))

    def demand_of(self, desktop: Desktop, profile: str) -> Demand:
        card_ids = self.usable_cards(
            desktop.owner_id, desktop.node_id, profile, desktop.purpose, desktop.pool_id
        )
        return Demand(profile, card_ids, desktop.gpu_count, desktop.memory_mib)


def nodes_reaching(*desktops: Desktop) -> Sequence[Node]:
    return storage.nodes_reaching(*desktops)


def load_ledger(nodes: Collection[Node], window: Span, without: Booking | None = None) -> Ledger:
    """The window is widened by the changeover gap."""
    site = get_site()
    gap = site.changeover_minutes * MINUTE
    window = window.widened(gap)
    cards, largest_vram = load_cards(nodes, window)
    memory = {
        node.id: guest_memory_budget(node.memory_mib, site.host_reserve_mib, largest_vram[node.id])
        for node in nodes
        if node.memory_mib is not None
    }
    silent = {node.id for node in nodes if node.error}
    avoided = frozenset(card.id for card in cards if card.node_id in silent)
    holds = load_holds(_holding(window, clock.now(), without), Reach(cards), avoided)
    return Ledger(cards, holds, memory, load_caps(), gap, window)


def load_caps() -> dict[str, int]:
    capped = select(Resource.profile, Resource.seat_cap).where(Resource.seat_cap.is_not(None))
    return {profile: cap for profile, cap in db.session.execute(capped) if cap is not None}


def demand_of(desktop: Desktop, profile: str, ledger: Ledger) -> Demand:
    return Reach(ledger.cards).demand_of(desktop, profile)


def pinned_cards(booking: Booking) -> set[int]:
    """Those of its cards that an admin has pinned to its profile, for any of its time."""
    query = select(Plan.card_id).where(
        Plan.card_id.in_(booking.card_ids),
        Plan.profile == booking.resource.profile,
        Plan.starts_at < booking.ends_at,
        Plan.ends_at > booking.starts_at,
    )
    return set(db.session.scalars(query))


def silent_cards(nodes: Collection[Node], ledger: Ledger) -> frozenset[int]:
    silent = readings.silent(nodes)
    return frozenset(card.id for card in ledger.cards if card.node_id in silent)


def rule_of(
    desktop: Desktop, organiser: User | None = None, resource: Resource | None = None
) -> RuleTerms:
    """A class comes under its organiser's rule."""
    owner, resource = organiser or desktop.owner, resource or desktop.resource
    if not owner.active:
        raise Refused(Refusal(Code.NO_RULE, f"The account of {owner.username} is deactivated."))
    if not access.is_shared_with(resource.share_list, owner):
        detail = f"{resource.name} is not shared with you. Ask an admin for access."
        raise Refused(Refusal(Code.NO_RULE, detail))
    if rule := rules.rule_for(owner, resource):
        return rule
    detail = "No priority rule applies to you, so you cannot book. Ask an admin for one."
    raise Refused(Refusal(Code.NO_RULE, detail))


def load_situation(
    desktops: Sequence[Desktop],
    window: Span,
    changing: Booking | None = None,
    organiser: User | None = None,
    resource: Resource | None = None,
) -> Situation:
    """For one desktop, or for an organiser's class of desktops of one resource."""
    person = organiser or desktops[0].owner
    resource = resource or desktops[0].resource
    rule = rule_of(desktops[0], organiser, resource)
    now, nodes = clock.now(), nodes_reaching(*desktops)
    ledger = load_ledger(nodes, window, changing)
    reach = Reach(ledger.cards)
    open_nodes = reach.gates.open_nodes(nodes, desktops[0].owner_id, desktops[0].purpose)

    def spans(condition: ColumnElement[bool]) -> tuple[Span, ...]:
        query = select(Booking.starts_at, Booking.ends_at, Booking.state)
        rows = db.session.execute(query.where(condition, _holding(window, now, changing)))
        return tuple(_held_span(*row, now) for row in rows)

    started_now = select(func.max(Booking.starts_at)).where(
        Booking.owner_id == person.id,
        Booking.ends_at > now - rule.cooldown * MINUTE,
        Booking.started_now,
        Booking.state != BookingState.MISSED,
    )
    return Situation(
        now=now,
        rule=rule,
        ledger=ledger,
        demands=tuple(reach.demand_of(desktop, resource.profile) for desktop in desktops),
        desktop_spans=spans(Booking.desktop_id.in_([desktop.id for desktop in desktops])),
        rule_spans=spans(Booking.rule_id == rule.id),
        own_use=allowances.use_of(person.id, rule, window, without=changing),
        site_zone=get_site().zone,
        last_start_now=db.session.scalar(started_now) if rule.cooldown else None,
        silent_card_ids=silent_cards(nodes, ledger),
        unread_nodes=readings.might_offer(open_nodes, resource.profile),
        zone=zone_of(person),
        priority=changing.priority if changing else rule.priority,
        protected=get_site().protected_minutes * MINUTE,
        for_class=organiser is not None,
    )


def load_cards(nodes: Collection[Node], window: Span) -> tuple[list[CardOffer], dict[int, int]]:
    """The cards, and the VRAM of each node's largest."""
    query = select(
        Card.id,
        Card.node_id,
        Card.vram_mib,
        Card.foreign_devices,
        Card.chosen_mode,
        Card.planned_only,
    ).where(Card.node_id.in_([node.id for node in nodes]), Card.usable)
    cards = db.session.execute(query.order_by(Card.id)).all()
    # A session outlives its profile being disabled, and still has its shape.
    running = select(Resource.profile).join(Booking).where(Booking.state == BookingState.ACTIVE)
    offered = select(CardProfile.card_id, CardProfile.profile, CardProfile.seats)
    rows = offered.add_columns(
        CardProfile.enabled, CardProfile.mode, CardProfile.size, CardProfile.starts
    ).where(CardProfile.enabled | CardProfile.profile.in_(running))
    profiles = defaultdict(list)
    for card_id, *rest in db.session.connection().execute(rows.order_by(CardProfile.profile)).all():
        profiles[card_id].append(rest)
    pins = defaultdict(list)
    within = select(Plan).where(Plan.ends_at > window.start, Plan.starts_at < window.end)
    for plan in db.session.scalars(within.order_by(Plan.id)):
        pins[plan.card_id].append(Pin(plan.span, plan.profile))
    for card_id, until in card_state.draining().items():
        pins[card_id].append(Pin(Span(clock.now() - MINUTE, until), None))
    offers: list[CardOffer] = []
    largest_vram: dict[int, int] = defaultdict(int)
    for card_id, node_id, vram_mib, foreign, chosen, planned_only in cards:
        seats, shapes = {}, {}
        for profile, count, enabled, mode, size, starts in profiles[card_id]:
            sliced = mode in (Mode.TIME_SLICING, Mode.MEMORY_SLICING)
            mixes = mode == Mode.MIG or (sliced and chosen == Mode.MEMORY_SLICING)
            shape = Shape("vgpu" if sliced else mode, size or 1, tuple(starts) if mixes else ())
            shapes[profile] = shape
            if enabled and count and (chosen in (None, mode) or (sliced and mixes)):
                most = min(count, len(shape.starts) or count)
                # Someone else's device takes a seat, or the whole card if its profile differs.
                seats[profile] = max(0, most - len(foreign)) if set(foreign) <= {profile} else 0
                if sliced:
                    largest_vram[node_id] = max(largest_vram[node_id], vram_mib or 0)
        if seats:
            offers.append(
                CardOffer(card_id, node_id, seats, tuple(pins[card_id]), planned_only, shapes)
            )
    return offers, largest_vram


def load_holds(
    condition: ColumnElement[bool], reach: Reach, avoided: frozenset[int] = frozenset()
) -> list[Hold]:
    """Oldest first. None of them may be moved to an `avoided` card."""
    now = clock.now()
    query = (
        select(Booking.id, Resource.profile, Booking.starts_at, Booking.ends_at, Booking.state)
        .add_columns(Booking.memory_mib, Booking.priority, Booking.owner_id, Booking.desktop_id)
        .add_columns(
            Desktop.node_id, Desktop.purpose, Desktop.pool_id, Card.node_id, Seat.card_id, Seat.slot
        )
        .select_from(Booking)
        .join(Resource, Resource.id == Booking.resource_id)
        .join(Desktop, Desktop.id == Booking.desktop_id)
        .join(Seat)
        .join(Card)
        .where(condition)
    )
    holds: dict[int, Hold] = {}
    by_desktop = defaultdict(list)
    for row in db.session.connection().execute(query).all():
        key, profile, start, end, state, mib, priority, owner, desktop, disk, purpose, *seat = row
        pool, node, *place = seat
        spot = Spot(*place)
        if hold := holds.get(key):
            holds[key] = hold._replace(spots=in_order([*hold.spots, spot]))
            continue
        span = _held_span(start, end, state, now)
        usable = reach.usable_cards(owner, disk, profile, purpose, pool)
        if avoided and spot.card_id not in avoided:
            usable -= avoided
        begun = start <= now or state is BookingState.ACTIVE
        if begun and state is BookingState.CONFIRMED:
            span = Span(now, end)
        holds[key] = Hold(key, profile, span, node, (spot,), mib, priority, usable, begun)
        by_desktop[desktop].append(key)
    for keys in by_desktop.values():
        if len(keys) > 1:
            _tie(holds, keys)
    return [holds[key] for key in sorted(holds)]


def _tie(holds: dict[int, Hold], keys: Iterable[int]) -> None:
    """One desktop keeps running across back-to-back bookings only while they share seats."""
    for key, next_key in pairwise(sorted(keys, key=lambda key: holds[key].span.start)):
        one, other = holds[key], holds[next_key]
        if (one.span.end, one.profile, one.spots) == (other.span.start, other.profile, other.spots):
            holds[key] = one._replace(tied=True)
            holds[next_key] = other._replace(tied=True, fixed=one.fixed)


def _holding(window: Span, now: datetime, without: Booking | None) -> ColumnElement[bool]:
    confirmed = (Booking.state == BookingState.CONFIRMED) & (
        Booking.ends_at > max(window.start, now)
    )
    holding = (confirmed | (Booking.state == BookingState.ACTIVE)) & (
        Booking.starts_at < window.end
    )
    return holding & (Booking.id != without.id) if without else holding


def _held_span(start: datetime, end: datetime, state: BookingState, now: datetime) -> Span:
    """A seat is free only once its host confirms that, so an overdue session still holds it."""
    overdue = state is BookingState.ACTIVE and end <= now
    return Span(start, now + MINUTE if overdue else end)
