"""Looks up nodes, cards and resources, and makes a resource when a profile is enabled."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from sqlalchemy import bindparam, func, select
from sqlalchemy.orm import joinedload, selectinload

from bookables.core import nvlink
from bookables.core.i18n import _
from bookables.core.ledger import PASSTHROUGH, CardOffer, Shape
from bookables.core.sharing import EVERYONE
from bookables.db import Row, db, fetch_rows, require_writing
from bookables.errors import NotFound
from bookables.models.fleets import Fleet
from bookables.models.hardware import Card, CardProfile, Node, Resource
from bookables.models.people import User
from bookables.models.shares import ShareList
from bookables.services.base import permissions
from hypervisor.model import LOCAL_URI

DEFAULT_FLEET = "default"


@dataclass(frozen=True)
class Offer:
    """A resource, with the number of cards and seats on which it is enabled."""

    resource: Resource
    model: str
    vram_mib: int | None
    cards: int
    seats: int
    simulated: bool


_RESOURCES = select(Resource).options(joinedload(Resource.share_list))
_ENABLED = (
    select(CardProfile.profile, func.min(Card.model), func.min(CardProfile.vram_mib), func.count())
    .add_columns(func.sum(CardProfile.seats), func.count().filter(Card.simulated))
    .join(Card)
    .where(CardProfile.enabled, Card.present, ~Card.removed)
    .group_by(CardProfile.profile)
)
_WHOLE_CARDS = (
    select(Card.id, Card.node_id, Card.nvlink_group)
    .join(CardProfile)
    .where(CardProfile.profile == bindparam("profile"), CardProfile.mode == PASSTHROUGH)
    .where(CardProfile.enabled, Card.present, ~Card.removed)
)


def all_nodes(*, cards: bool = True) -> Sequence[Node]:
    """Returns all nodes, by name. With `cards`, their cards and profiles are loaded too."""
    query = select(Node).filter_by(deleted_at=None).order_by(Node.name)
    if cards:
        query = query.options(selectinload(Node.cards).selectinload(Card.profiles))
    return db.session.scalars(query).all()


def find_node(name: str) -> Node | None:
    return db.session.scalar(select(Node).filter_by(name=name, deleted_at=None))


def new_node(name: str, **values: Any) -> Node:
    """Returns an unsaved node.

    A renamed or removed node may have had its name, so its simulated state gets an unused key.
    """
    taken = set(db.session.scalars(select(func.coalesce(Node.simulation_key, Node.name))))
    keys = (f"{name}#{number}" for number in count(2))
    key = next(key for key in keys if key not in taken) if name in taken else None
    return Node(name=name, simulation_key=key, **values)


def fleet_named(name: str) -> Fleet:
    """Returns the fleet of that name, or else a new, unsaved fleet of nodes that is open to all."""
    return db.session.scalar(select(Fleet).filter_by(name=name)) or Fleet(name=name)


def find_resource(profile: str) -> Resource | None:
    return db.session.scalar(select(Resource).filter_by(profile=profile))


def get_or_create_resource(profile: str) -> Resource:
    """Returns a profile's resource. If there is none, it makes one that is shared with everyone."""
    require_writing()
    if found := find_resource(profile):
        return found
    resource = Resource(profile=profile, name=profile, share_list=ShareList.of([EVERYONE]))
    db.session.add(resource)
    db.session.flush()
    return resource


def profiles_wanted_on(card: Card) -> set[str]:
    """Returns the profiles that the site file asks to have enabled on this card."""
    node = card.node
    # The node's simulated cards of one model match the file's entries for that model, in order.
    same_model = [c for c in node.cards if c.simulated and c.model == card.model]
    entries = [entry for entry in node.simulated_cards if entry["model"] == card.model]
    own = next((e["profiles"] for c, e in zip(same_model, entries, strict=False) if c is card), [])
    return {*node.wanted_profiles, *own}


def enable(offers: Collection[CardProfile]) -> None:
    """Enables profiles on their cards, and makes sure that each profile has a resource."""
    require_writing()
    for offer in offers:
        offer.enabled = True
    for profile in sorted({offer.profile for offer in offers}):
        get_or_create_resource(profile)


def offers() -> list[Offer]:
    """Returns each resource that is enabled on some card, with the least VRAM first."""
    rows = fetch_rows(_ENABLED)
    resources = {each.profile: each for each in db.session.scalars(_RESOURCES).unique()}
    found = [
        Offer(resources[profile], model, vram_mib, cards, seats or 0, simulated > 0)
        for profile, model, vram_mib, cards, seats, simulated in rows
    ]
    return sorted(found, key=lambda offer: (offer.vram_mib or 0, offer.resource.profile))


def offers_for(user: User) -> list[Offer]:
    """Returns the offers whose resource is shared with the user. An admin gets them all."""
    return [
        offer
        for offer in offers()
        if user.is_admin or permissions.is_shared_with(offer.resource.share_list, user)
    ]


def seats_by_node(resource: Resource, gpu_count: int | None = None) -> dict[Node, int]:
    """Returns the nodes that offer the resource, each with its number of seats.

    A node that may offer it, but that has never been read, is included with 0 seats. With
    `gpu_count`, the cards that such a desktop could have only by splitting an NVLink group give no
    seats.
    """
    query = (
        select(Node, func.coalesce(func.sum(CardProfile.seats), 0))
        .select_from(Node)
        .join(Card)
        .join(CardProfile)
        .where(
            CardProfile.profile == resource.profile,
            CardProfile.enabled,
            Card.present,
            ~Card.removed,
        )
        .group_by(Node.id)
        .order_by(Node.id)
    )
    seats = {node: total or 0 for node, total in db.session.execute(query)}
    if gpu_count and nvlink.linked_profiles(cards := whole_cards(resource)):
        takeable = nvlink.takeable(cards, resource.profile, gpu_count)
        per_node = Counter(card.node_id for card in cards if card.id in takeable)
        seats = {node: per_node[node.id] for node in seats}
    for node in db.session.scalars(select(Node).filter_by(read_at=None, deleted_at=None)):
        named = {*node.wanted_profiles, *(p for c in node.simulated_cards for p in c["profiles"])}
        if resource.profile in named or not named:
            seats[node] = 0
    return seats


def whole_cards(resource: Resource) -> list[CardOffer]:
    """Returns the cards that the resource passes through whole, even those out of service."""
    profile = resource.profile
    seats, shapes = {profile: 1}, {profile: Shape(PASSTHROUGH)}
    return [
        CardOffer(card_id, node_id, seats, shapes=shapes, nvlink_group=frozenset(group))
        for card_id, node_id, group in fetch_rows(_WHOLE_CARDS, profile=profile)
    ]


def get_resource(actor: User, resource_id: int) -> Resource:
    permissions.require_admin(actor)
    return _found(db.session.get(Resource, resource_id), _("There is no such resource."))


def get_node(actor: User, node_id: int) -> Node:
    permissions.require_admin(actor)
    node = _found(db.session.get(Node, node_id), _("There is no such node."))
    _require_not_removed(node)
    return node


def get_card(actor: User, card_id: int) -> Card:
    permissions.require_admin(actor)
    card = _found(db.session.get(Card, card_id), _("There is no such card."))
    _require_not_removed(card.node)
    return card


def _require_not_removed(node: Node) -> None:
    if node.deleted_at:
        raise NotFound(_("The node %(node)s has been removed.", node=node.name))


def _found(row: Row | None, refusal: str) -> Row:
    if row is None:
        raise NotFound(refusal)
    return row


def is_local_uri(uri: str) -> bool:
    """Returns whether a libvirt URI names the server on which Bookables runs."""
    return uri == LOCAL_URI or uri.startswith("qemu:///")
