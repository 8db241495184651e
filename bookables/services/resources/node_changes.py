"""Gives a node another name, address or fleet."""

from sqlalchemy import select

from bookables import clock
from bookables.core import max_lengths
from bookables.core.i18n import _
from bookables.core.lifecycle import HOLDING
from bookables.core.messages import Message
from bookables.core.text import text_problem
from bookables.db import db, fetch_all
from bookables.errors import Invalid, raise_if_invalid
from bookables.models.bookings import Booking, Seat
from bookables.models.fleets import Fleet, FleetKind
from bookables.models.hardware import Agent, Card, Node
from bookables.models.people import User
from bookables.services.base import events, task_schedule
from bookables.services.changes.site_changes import site_change
from bookables.services.hardware import catalog
from bookables.services.resources import fleets, node_disks, resources
from hypervisor.model import SIMULATED_URI

_CAUSE = Message("cause.node_changed")


def change(
    actor: User,
    node_id: int,
    name: str | None = None,
    uri: str | None = None,
    fleet: str | None = None,
) -> Node:
    """Changes any of the node's name, URI and fleet. The fleet is given by its name."""
    with site_change(actor, _CAUSE):
        node, changes = catalog.get_node(actor, node_id), events.Changes()
        new_name, new_uri = name not in (None, node.name), uri not in (None, node.uri)
        new_fleet = node.fleet if fleet is None else fleets.find_fleet(fleet)
        raise_if_invalid(
            {
                "name": _name_problem(name or "") if new_name else None,
                "uri": _uri_problem(node, uri or "") if new_uri else None,
                "fleet": None if new_fleet else _("There is no fleet of that name."),
            }
        )
        if name and new_name:
            node.simulation_key = node.simulation_key or node.name
            changes |= events.assign(node, {"name": name})
            if node.agent:
                node.agent.name = name
        changes |= set_address_and_fleet(actor, node, uri or node.uri, new_fleet or node.fleet)
        if changes:
            events.log(
                actor, Message("hardware_event.node_changed", node=node.name), changes=changes
            )
        return node


def set_address_and_fleet(actor: User | None, node: Node, uri: str, fleet: Fleet) -> events.Changes:
    """Sets both, for a page or the site file, and returns what has changed.

    The new URI is taken to be the same computer, so its desktops go with it. If another node still
    has the old URI, though, they are known to be there, and stay with that node.
    """
    changes: events.Changes = {}
    if (uri, fleet) == (node.uri, node.fleet):
        return changes
    with site_change(actor, _CAUSE) as change:
        if uri != node.uri:
            _require_no_session(node)
            names = [desktop.name for desktop in node_disks.desktops_on(node)]
            if other := node_disks.other_node_at_same_uri(node):
                node_disks.hand_over(node, other)
            if names:
                key = "node.desktops_stay_at_uri" if other else "node.desktops_follow_uri"
                values = {"desktops": names, "node": other and other.name}
                change.notes.append(Message(key, count=len(names), **values))
            if node.helper or node.exporter:
                change.notes.append(Message("node.other_addresses_stay"))
            changes |= events.assign(node, {"uri": uri})
            node.has_helper = False
            node_disks.take_over_from_removed_nodes(node)
            task_schedule.inspect_soon(node)
        if fleet is not node.fleet:
            changes["fleet"] = [node.fleet.name, fleet.name]
            node.fleet = fleet
            if node.agent:
                node.agent.fleet = fleet
        db.session.flush()
        require_fitting_fleet(node)
    return changes


def require_fitting_fleet(node: Node) -> None:
    if node.fleet.kind.is_cluster:
        raise Invalid({"fleet": _("That fleet is a cluster, whose nodes are only read.")})
    if node.fleet.kind is FleetKind.LOCAL and not catalog.is_local_uri(node.uri):
        raise Invalid({"fleet": _("That fleet is local, so it has only the site's own machine.")})


def nodes_with_real_cards_at(uri: str) -> list[Node]:
    """Returns the nodes that offer the real cards at this URI.

    A second such node would offer the same cards again, and so let each seat be booked twice.
    """
    at_uri = fetch_all(select(Node).filter_by(uri=uri, deleted_at=None))
    return [node for node in at_uri if not node.simulated_cards]


def _name_problem(name: str) -> str | None:
    if problem := text_problem(name, max_lengths.NAME):
        return problem
    taken = catalog.find_node(name) or db.session.scalar(select(Agent.id).filter_by(name=name))
    return _("Another node has this name.") if taken else None


def _uri_problem(node: Node, uri: str) -> str | None:
    if (problem := resources.uri_problem(uri)) or node.simulated_cards:
        return problem
    if uri == SIMULATED_URI:
        return _("A simulated node needs simulated cards, and this one has none.")
    others = nodes_with_real_cards_at(uri)
    return (
        _("The node %(node)s already offers the cards there.", node=others[0].name)
        if others
        else None
    )


def _require_no_session(node: Node) -> None:
    """Refuses a new URI while a reachable node has sessions.

    Their devices and running desktops would be left behind at the old URI.
    """
    held = select(Booking.id).join(Seat).join(Card).where(Card.node_id == node.id)
    begun = held.where(Booking.state.in_(HOLDING), Booking.starts_at <= clock.now())
    if node.error is None and db.session.scalar(begun.limit(1)):
        raise Invalid({"uri": _("This node has sessions running. Change its URI once they end.")})
