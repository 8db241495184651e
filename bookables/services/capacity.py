"""Reads the cards, and what is booked on them, into the core's ledger."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, func, select

from bookables import clock
from bookables.core.admission import Code, Refusal, Situation
from bookables.core.ledger import CardOffer, Hold, Ledger, Pin, guest_memory_budget
from bookables.core.lifecycle import BookingState
from bookables.core.placement import Demand
from bookables.core.priorities import RuleTerms
from bookables.core.spans import MINUTE, Span
from bookables.db import db
from bookables.errors import Refused
from bookables.models.bookings import Booking, Seat
from bookables.models.desktops import Desktop
from bookables.models.hardware import Card, CardProfile, Node, Resource
from bookables.models.plans import Plan
from bookables.services import access, allowances, rules
from bookables.services.site import get_site, zone_of


def nodes_reaching(desktop: Desktop) -> Sequence[Node]:
    return db.session.scalars(select(Node).filter_by(uri=desktop.node.uri)).all()


def load_ledger(nodes: Collection[Node], window: Span, without: Booking | None = None) -> Ledger:
    offers, largest_vram = _offers([node.id for node in nodes], window)
    reserve = get_site().host_reserve_mib
    memory = {
        node.id: guest_memory_budget(node.memory_mib, reserve, largest_vram[node.id])
        for node in nodes
        if node.memory_mib is not None
    }
    capped = select(Resource.profile, Resource.seat_cap).where(Resource.seat_cap.is_not(None))
    caps = {profile: cap for profile, cap in db.session.execute(capped) if cap is not None}
    return Ledger(offers, _holds(window, without), memory, caps)


def demand_of(desktop: Desktop, profile: str, ledger: Ledger) -> Demand:
    card_ids = frozenset(card.id for card in ledger.cards if profile in card.seats)
    return Demand(profile, card_ids, desktop.gpu_count, desktop.memory_mib)


def silent_cards(nodes: Collection[Node], ledger: Ledger) -> frozenset[int]:
    silent = {node.id for node in nodes if node.error}
    return frozenset(card.id for card in ledger.cards if card.node_id in silent)


def rule_of(desktop: Desktop) -> RuleTerms:
    owner, resource = desktop.owner, desktop.resource
    if not owner.active:
        raise Refused(Refusal(Code.NO_RULE, f"The account of {owner.username} is deactivated."))
    if not access.is_shared_with(resource.share_list, owner):
        detail = f"{resource.name} is not shared with you. Ask an admin for access."
        raise Refused(Refusal(Code.NO_RULE, detail))
    if rule := rules.rule_for(owner, resource):
        return rule
    detail = "No priority rule applies to you, so you cannot book. Ask an admin for one."
    raise Refused(Refusal(Code.NO_RULE, detail))


def load_situation(desktop: Desktop, window: Span, changing: Booking | None = None) -> Situation:
    now, rule, nodes = clock.now(), rule_of(desktop), nodes_reaching(desktop)
    ledger = load_ledger(nodes, window, changing)

    def spans(condition: ColumnElement[bool]) -> tuple[Span, ...]:
        query = select(Booking.starts_at, Booking.ends_at, Booking.state)
        rows = db.session.execute(query.where(condition, _holding(window, now, changing)))
        return tuple(_held_span(*row, now) for row in rows)

    started_now = select(func.max(Booking.starts_at)).where(
        Booking.owner_id == desktop.owner_id,
        Booking.ends_at > now - rule.cooldown * MINUTE,
        Booking.started_now,
        Booking.state != BookingState.MISSED,
    )
    return Situation(
        now=now,
        rule=rule,
        ledger=ledger,
        demand=demand_of(desktop, desktop.resource.profile, ledger),
        desktop_spans=spans(Booking.desktop_id == desktop.id),
        rule_spans=spans(Booking.rule_id == rule.id),
        own_use=allowances.use_of(desktop.owner_id, rule, window, without=changing),
        site_zone=get_site().zone,
        last_start_now=db.session.scalar(started_now) if rule.cooldown else None,
        silent_card_ids=silent_cards(nodes, ledger),
        unread_nodes=any(node.read_at is None for node in nodes),
        zone=zone_of(desktop.owner),
    )


def _offers(node_ids: list[int], window: Span) -> tuple[list[CardOffer], dict[int, int]]:
    query = (
        select(Card.id, Card.node_id, Card.vram_mib, Card.foreign_devices)
        .add_columns(CardProfile.profile, CardProfile.seats)
        .join(CardProfile)
        .where(Card.node_id.in_(node_ids), Card.usable, CardProfile.enabled, CardProfile.seats > 0)
    )
    seats: dict[tuple[int, int], dict[str, int]] = defaultdict(dict)
    largest_vram: dict[int, int] = defaultdict(int)
    for card_id, node_id, vram_mib, foreign, profile, count in db.session.execute(query):
        # Someone else's device takes a seat, or the whole card if its profile differs.
        left = count - len(foreign) if set(foreign) <= {profile} else 0
        seats[card_id, node_id][profile] = max(0, left)
        largest_vram[node_id] = max(largest_vram[node_id], vram_mib or 0)
    pins = defaultdict(list)
    within = select(Plan).where(Plan.ends_at > window.start, Plan.starts_at < window.end)
    for plan in db.session.scalars(within):
        pins[plan.card_id].append(Pin(plan.span, plan.profile))
    planned_only = set(db.session.scalars(select(Card.id).where(Card.planned_only)))
    offers = [
        CardOffer(card_id, node_id, offered, tuple(pins[card_id]), card_id in planned_only)
        for (card_id, node_id), offered in sorted(seats.items())
    ]
    return offers, largest_vram


def _holds(window: Span, without: Booking | None) -> list[Hold]:
    now = clock.now()
    query = (
        select(Booking.id, Resource.profile, Booking.starts_at, Booking.ends_at, Booking.state)
        .add_columns(Booking.memory_mib, Card.node_id, Seat.card_id)
        .select_from(Booking)
        .join(Resource)
        .join(Seat)
        .join(Card)
        .where(_holding(window, now, without))
    )
    holds: dict[int, Hold] = {}
    for key, profile, start, end, state, memory, node_id, card_id in db.session.execute(query):
        cards = (*holds[key].card_ids, card_id) if key in holds else (card_id,)
        span = _held_span(start, end, state, now)
        holds[key] = Hold(key, profile, span, node_id, cards, memory)
    return list(holds.values())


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
