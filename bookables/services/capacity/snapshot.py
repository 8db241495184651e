"""Loads the cards and their bookings into the snapshots on which the core decides."""

from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import func, select

from bookables import clock
from bookables.core.admission import Refusal, RefusalCode, Situation
from bookables.core.i18n import _
from bookables.core.ledger import CardOffer, Demand, Ledger, guest_memory_budget
from bookables.core.lifecycle import QUEUED, BookingState
from bookables.core.priorities import RuleTerms
from bookables.core.spans import MINUTE, Span
from bookables.db import db, fetch_rows
from bookables.errors import Refused
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop
from bookables.models.hardware import Node, Resource
from bookables.models.people import User
from bookables.models.plans import Plan
from bookables.services.base import permissions
from bookables.services.base.site import get_site, zone_of
from bookables.services.capacity import desktop_fit, held_seats
from bookables.services.capacity.held_seats import HeldSeats
from bookables.services.capacity.usable_cards import UsableCards
from bookables.services.hardware import freshness
from bookables.services.hardware.card_offers import load_cards
from bookables.services.people import teaching
from bookables.services.priorities import quota_usage, rules
from bookables.services.storage.storage_pools import DiskAccess

_CAPS = select(Resource.profile, Resource.seat_cap).where(Resource.seat_cap.is_not(None))


def load_ledger(nodes: Collection[Node], window: Span, without: Booking | None = None) -> Ledger:
    """Returns the nodes' ledger for the window, widened at both ends by the changeover gap.

    The booking `without` is left out, as if it held no seats.
    """
    return _load(nodes, window, without, DiskAccess(), window)[0]


def load_for_desktops(
    desktops: Sequence[Desktop], window: Span, *, held_in: Span | None = None
) -> tuple[Ledger, UsableCards, HeldSeats]:
    """Returns the ledger of the nodes that matter to these desktops, and what it was built from.

    With `held_in`, only the bookings in that span are loaded.
    """
    disks = DiskAccess()
    nodes = disks.nodes_joined_to(disks.nodes(desktops))
    return _load(nodes, window, None, disks, held_in or window)


def _load(
    nodes: Collection[Node], window: Span, without: Booking | None, disks: DiskAccess, held_in: Span
) -> tuple[Ledger, UsableCards, HeldSeats]:
    site = get_site()
    gap = site.changeover_minutes * MINUTE
    window = window.widened(gap)
    cards, vram = load_cards(nodes, window)
    memory = {
        node.id: guest_memory_budget(node.memory_mib, site.host_reserve_mib, vram.get(node.id, 0))
        for node in nodes
        if node.memory_mib is not None
    }
    avoided = avoided_cards(nodes, cards)
    access = UsableCards(cards, disks)
    held = held_seats.during(held_in.widened(gap), access, without, avoided)
    caps = {row.profile: row.seat_cap for row in fetch_rows(_CAPS)}
    return Ledger(cards, held.holds, memory, caps, gap, window), access, held


def avoided_cards(nodes: Collection[Node], cards: Sequence[CardOffer]) -> frozenset[int]:
    """Returns the cards of unreachable nodes, to which no booking is moved from elsewhere."""
    unreachable = {node.id for node in nodes if node.error}
    return frozenset(card.id for card in cards if card.node_id in unreachable)


def demand_of(desktop: Desktop, profile: str, ledger: Ledger) -> Demand:
    return UsableCards(ledger.cards).demand_of(desktop, profile)


def pinned_plans(booking: Booking) -> list[Plan]:
    """Returns the plans that pin the booking's cards to its profile for any of its time."""
    query = select(Plan).where(
        Plan.card_id.in_(booking.card_ids),
        Plan.profile == booking.resource.profile,
        Plan.starts_at < booking.ends_at,
        Plan.ends_at > booking.starts_at,
    )
    return list(db.session.scalars(query.order_by(Plan.starts_at, Plan.id)))


def unreachable_cards(nodes: Collection[Node], ledger: Ledger) -> frozenset[int]:
    """Returns the cards of unreachable or stale nodes, on which nothing can start now."""
    node_ids = freshness.unreachable_or_stale(nodes)
    return frozenset(card.id for card in ledger.cards if card.node_id in node_ids)


def rule_of(
    desktop: Desktop,
    organiser: User | None = None,
    resource: Resource | None = None,
    made_at: datetime | None = None,
) -> RuleTerms:
    """Returns the rule under which a desktop is booked, or raises `Refused` if it cannot be.

    That is the owner's rule, except that a class is booked under its organiser's rule. A `resource`
    other than the desktop's usual one must also suit its template and its number of GPUs. With
    `made_at`, a share of the resource counts if it had not expired by then.
    """
    owner, resource = organiser or desktop.owner, resource or desktop.resource
    if not owner.active:
        raise Refused(
            Refusal(
                RefusalCode.NO_RULE,
                _("The account of %(username)s is deactivated.", username=owner.username),
            )
        )
    if organiser and not teaching.may_teach(organiser):
        detail = _(
            "%(username)s is no longer a teacher. Hand the class over first.",
            username=organiser.username,
        )
        raise Refused(Refusal(RefusalCode.NO_RULE, detail))
    if not permissions.is_shared_with(resource.share_list, owner, made_at):
        detail = _(
            "%(resource)s is not shared with you. Ask an admin for access.", resource=resource.name
        )
        raise Refused(Refusal(RefusalCode.NO_RULE, detail))
    if problem := desktop_fit.problem(desktop, resource):
        raise Refused(Refusal(RefusalCode.NO_RULE, problem))
    if rule := rules.rule_for(owner, resource):
        return rule
    detail = _("No priority rule applies to you, so you cannot book. Ask an admin for one.")
    raise Refused(Refusal(RefusalCode.NO_RULE, detail))


def queued_since(booking: Booking | None) -> datetime | None:
    """Returns when a queued booking was made, as the `made_at` of `rule_of`.

    Such a booking asks for nothing new, so a share that has expired meanwhile still counts.
    """
    return booking.created_at if booking and booking.state in QUEUED else None


def load_situation(
    desktops: Sequence[Desktop],
    window: Span,
    changing: Booking | None = None,
    organiser: User | None = None,
    resource: Resource | None = None,
    *,
    held_in: Span | None = None,
) -> Situation:
    """Loads all that is needed to decide a request, for one desktop or for an organiser's class.

    The booking `changing` is left out, as if it held no seats. With `held_in`, only the bookings in
    that span are loaded, and the caller must count the rest of the window's bookings itself.
    """
    person = organiser or desktops[0].owner
    resource = resource or desktops[0].resource
    made_at = queued_since(changing)
    rule = rule_of(desktops[0], organiser, resource, made_at)
    now, disks = clock.now(), DiskAccess()
    nodes = disks.nodes(desktops)
    # A booking in the way may be able to move to a node that these desktops cannot use.
    joined = disks.nodes_joined_to(nodes)
    ledger, access, held = _load(joined, window, changing, disks, held_in or window)
    open_nodes = access.fleets.open_nodes(nodes, desktops[0].owner_id, desktops[0].purpose)
    access = access.for_booking(changing.id) if changing and made_at else access
    return Situation(
        now=now,
        rule=rule,
        ledger=ledger,
        demands=tuple(access.demand_of(desktop, resource.profile) for desktop in desktops),
        desktop_spans=tuple(span for desktop in desktops for span in held.of_desktop[desktop.id]),
        rule_spans=tuple(held.of_rule[rule.id]),
        owner_bookings=quota_usage.counted_bookings(person.id, rule, window, without=changing),
        site_zone=get_site().zone,
        last_start_now=_last_start_now(person, rule) if rule.cooldown else None,
        unreachable_card_ids=unreachable_cards(nodes, ledger),
        unread_nodes=freshness.might_offer(open_nodes, resource.profile),
        zone=zone_of(person),
        priority=changing.priority if changing else rule.priority,
        protected=get_site().protected_minutes * MINUTE,
        for_class=organiser is not None,
        desktop_ids=frozenset(desktop.id for desktop in desktops),
        owner_id=person.id,
    )


def _last_start_now(person: User, rule: RuleTerms) -> datetime | None:
    """Returns when the person last used Start now, if the rule's cooldown could still apply."""
    query = select(func.max(Booking.starts_at)).where(
        Booking.owner_id == person.id,
        Booking.ends_at > clock.now() - rule.cooldown * MINUTE,
        Booking.started_now,
        Booking.state != BookingState.MISSED,
    )
    return db.session.scalar(query)
