"""Creating, changing and deleting fleets, and draining their nodes."""

import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select

from bookables.core import max_lengths
from bookables.core.i18n import _
from bookables.core.messages import Message
from bookables.core.sharing import EVERYONE, Share
from bookables.core.text import text_problem
from bookables.db import db, fetch_all, writing
from bookables.errors import Conflict, Invalid, NotFound, raise_if_invalid
from bookables.models.fleets import Fleet, FleetKind, Purpose
from bookables.models.hardware import Agent, Card, Node
from bookables.models.people import User
from bookables.models.shares import ShareList
from bookables.services.base import events, permissions, task_schedule
from bookables.services.changes.site_changes import site_change
from bookables.services.hardware.catalog import (
    DEFAULT_FLEET,
    all_nodes,
    find_node,
    is_local_uri,
    new_node,
)
from bookables.services.people import share_lists
from bookables.services.people.share_lists import ShareNames
from hypervisor.model import LOCAL_URI

# A kubeconfig can name a program to run. So an admin cannot upload one or give a path, and can only
# name a file that the operator has put in the clusters folder.
_FILE_NAME = re.compile(r"\w[\w.-]{0,119}", re.ASCII)
_CLOSED = Message("cause.fleet_not_open")


@dataclass(frozen=True)
class FleetChange:
    """New values for a fleet. A field that is None keeps its present value."""

    name: str | None = None
    capabilities: Sequence[Purpose] | None = None
    share: ShareNames | None = None
    config: str | None = None


def get_fleet(actor: User | None, fleet_id: int) -> Fleet:
    permissions.require_admin(actor)
    if fleet := db.session.get(Fleet, fleet_id):
        return fleet
    raise NotFound(_("There is no such fleet."))


def find_fleet(name: str) -> Fleet | None:
    return db.session.scalar(select(Fleet).filter_by(name=name))


def fleets_of_nodes() -> list[Fleet]:
    """Returns the fleets that are not clusters, by name."""
    return [f for f in fetch_all(select(Fleet).order_by(Fleet.name)) if not f.kind.is_cluster]


def visibility_of(fleet: Fleet) -> ShareNames:
    """Returns the names on the fleet's share list."""
    return share_lists.names_of(shares_of(fleet))


def shares_of(fleet: Fleet) -> tuple[Share, ...]:
    """Returns the fleet's shares. A fleet without a share list is open to everyone."""
    return fleet.share_list.shares if fleet.share_list else (EVERYONE,)


def create(actor: User | None, kind: FleetKind, change: FleetChange) -> Fleet:
    with site_change(actor, _CLOSED):
        permissions.require_admin(actor)
        if kind is FleetKind.LOCAL and (other := _local_fleet()):
            raise Invalid(
                {"kind": _("The fleet %(fleet)s already has this server.", fleet=other.name)}
            )
        allowed = [p for p in Purpose if not (kind.is_cluster and p is Purpose.DESKTOPS)]
        fleet = Fleet(name="", kind=kind, capabilities=allowed, config="")
        _assign(fleet, change)
        db.session.add(fleet)
        db.session.flush()
        events.log(actor, Message("hardware_event.fleet_created", kind=kind, fleet=fleet.name))
        # There is no actor when a site file is applied, and that file lists the nodes itself.
        if kind is FleetKind.LOCAL and actor is not None:
            _add_local_node(actor, fleet)
        task_schedule.wake_after_commit()
        return fleet


def change(actor: User | None, fleet_id: int, wanted: FleetChange) -> bool:
    """Changes the fleet, and returns whether anything changed."""
    with site_change(actor, _CLOSED) as change:
        fleet = get_fleet(actor, fleet_id)
        if changes := _assign(fleet, wanted):
            events.log(
                actor, Message("hardware_event.fleet_changed", fleet=fleet.name), changes=changes
            )
        if "config" in changes:
            fleet.poll_due_at = None
        if changes.keys() & {"share", "capabilities"}:
            change.check_cards(fetch_all(select(Card.id).join(Node).filter_by(fleet_id=fleet.id)))
        return bool(changes)


def delete(actor: User, fleet_id: int) -> None:
    with writing():
        fleet = get_fleet(actor, fleet_id)
        members = (select(kind.id).filter_by(fleet_id=fleet.id).limit(1) for kind in (Node, Agent))
        if any(db.session.scalar(query) for query in members):
            raise Conflict(_("This fleet has nodes. First move or remove each, on its own page."))
        events.log(actor, Message("hardware_event.fleet_deleted", fleet=fleet.name))
        if fleet.share_list:
            db.session.delete(fleet.share_list)
        db.session.delete(fleet)


def set_drained(actor: User, fleet_id: int, name: str, drained: bool) -> None:
    """Drains a node, which moves or displaces its bookings, or stops draining it."""
    with site_change(actor, Message("cause.node_drained")) as change:
        fleet = get_fleet(actor, fleet_id)
        if fleet.kind.is_cluster:
            raise Conflict(
                _(
                    "%(fleet)s is a %(kind)s fleet, which Bookables only reads. Drain its nodes "
                    "with the cluster's own tools.",
                    fleet=fleet.name,
                    kind=fleet.kind,
                )
            )
        node = None if text_problem(name, max_lengths.NAME) else find_node(name)
        if node is None or node.fleet_id != fleet.id:
            raise Invalid({"node": _("%(fleet)s has no node of that name.", fleet=fleet.name)})
        if not events.assign(node, {"drained": drained}):
            return
        key = "hardware_event.node_drained" if drained else "hardware_event.node_undrained"
        events.log(actor, Message(key, node=name))
        if drained:
            change.check_cards(card.id for card in node.cards)


def _assign(fleet: Fleet, wanted: FleetChange) -> events.Changes:
    name = fleet.name if wanted.name is None else wanted.name
    config = fleet.config if wanted.config is None else wanted.config
    chosen = fleet.capabilities if wanted.capabilities is None else wanted.capabilities
    problems = {
        "name": text_problem(name, max_lengths.NAME),
        "config": _config_problem(fleet.kind, config),
    }
    if name == DEFAULT_FLEET and fleet.kind is not FleetKind.NODE:
        problems["name"] = _("That name is kept for the nodes that name no fleet.")
    elif not problems["name"] and find_fleet(name) not in (None, fleet):
        problems["name"] = _("Another fleet has this name.")
    if fleet.kind.is_cluster and Purpose.DESKTOPS in chosen:
        problems["capabilities"] = _("Desktops are not placed on Kubernetes or Slurm fleets.")
    raise_if_invalid(problems)
    capabilities = [purpose.value for purpose in Purpose if purpose in chosen]
    changes = events.assign(fleet, {"name": name, "config": config, "capabilities": capabilities})
    if wanted.share is not None and (fleet.share_list or wanted.share != ShareNames(everyone=True)):
        fleet.share_list = fleet.share_list or ShareList.of([EVERYONE])
        changes |= share_lists.replace(fleet.share_list, wanted.share)
    return changes


def _config_problem(kind: FleetKind, config: str) -> str | None:
    if not kind.is_cluster:
        return _("Only Kubernetes and Slurm fleets have one.") if config else None
    if not config:
        return _("Name the cluster's kubeconfig.") if kind is FleetKind.KUBERAY else None
    if not _FILE_NAME.fullmatch(config):
        return _("Give just the name of a file in the clusters folder, such as lab.yaml.")
    return None


def _local_fleet() -> Fleet | None:
    return db.session.scalar(select(Fleet).filter_by(kind=FleetKind.LOCAL))


def _add_local_node(actor: User, fleet: Fleet) -> None:
    """Puts the server's own libvirt in the local fleet, and adds a node for it if necessary."""
    nodes = [node for node in all_nodes(cards=False) if is_local_uri(node.uri)]
    if elsewhere := next((n for n in nodes if n.fleet.name != DEFAULT_FLEET), None):
        problem = _(
            "This server is already in %(fleet)s, as %(node)s.",
            fleet=elsewhere.fleet.name,
            node=elsewhere.name,
        )
        raise Invalid({"kind": problem})
    if not nodes:
        nodes = [new_node(socket.gethostname()[:80], uri=LOCAL_URI)]
        if find_node(nodes[0].name):
            raise Invalid(
                {"kind": _("Another node has this server's name, %(name)s.", name=nodes[0].name)}
            )
    for node in nodes:
        node.fleet = fleet
        db.session.add(node)
        db.session.flush()
        task_schedule.inspect_soon(node)
        events.log(actor, Message("hardware_event.node_placed", node=node.name, fleet=fleet.name))
