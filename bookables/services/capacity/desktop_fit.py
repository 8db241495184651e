"""Decides whether a desktop can run with a GPU other than its usual one."""

from collections.abc import Collection, Iterable

from sqlalchemy import func, select

from bookables.core import nvlink
from bookables.core.i18n import _
from bookables.core.ledger import Demand
from bookables.db import db
from bookables.models.desktops import Desktop
from bookables.models.hardware import Card, CardProfile, Node, Resource
from bookables.services.hardware import catalog
from bookables.services.storage import storage_pools, templates


def problem(desktop: Desktop, resource: Resource) -> str | None:
    """Says why its template or the driver rules the resource out, or returns None if neither does.

    The desktop's usual GPU always passes, because it was checked when it was chosen.
    """
    if resource is desktop.resource:
        return None
    if desktop.template and (unsuitable := templates.gpu_problem(desktop.template, resource)):
        return unsuitable
    if desktop.gpu_count == 1:
        return None
    nodes = storage_pools.nodes_with_disk_access(desktop)
    return driver_problem(desktop.gpu_count, resource.profile, nodes)


def driver_problem(gpu_count: int, profile: str, nodes: Iterable[Node]) -> str | None:
    """Says why these nodes' drivers would refuse one desktop so many GPUs, if any of them would."""
    query = select(func.min(CardProfile.per_desktop)).join(Card)
    query = query.where(CardProfile.profile == profile, CardProfile.per_desktop > 0)
    most = db.session.scalar(query.where(Card.node_id.in_([node.id for node in nodes])))
    if most and gpu_count > most:
        return _(
            "The driver allows a desktop only %(most)s of %(profile)s.", most=most, profile=profile
        )
    return None


def nvlink_problem(gpu_count: int, resource: Resource, nodes: Collection[Node]) -> str | None:
    """Says why NVLink keeps a desktop of so many GPUs off all of these nodes' cards, if it does."""
    if any(node.read_at is None for node in nodes):
        return None
    node_ids, cards = {node.id for node in nodes}, catalog.whole_cards(resource)
    card_ids = frozenset(card.id for card in cards if card.node_id in node_ids)
    return nvlink.problem(cards, Demand(resource.profile, card_ids, gpu_count))


def is_within_reach(desktop: Desktop, resource: Resource) -> bool:
    """Whether a node that can access the desktop's disk has enough seats of the resource.

    Cards that are out of service count, and so does a node that has never been read.
    """
    seats = catalog.seats_by_node(resource, desktop.gpu_count)
    nodes = (node for node in storage_pools.nodes_with_disk_access(desktop) if node in seats)
    return resource is desktop.resource or any(
        node.read_at is None or seats[node] >= desktop.gpu_count for node in nodes
    )
