"""Admins' API routes for reading, changing and removing one node."""

from apiflask import Schema

from bookables.core import max_lengths
from bookables.models.hardware import Node as NodeRow
from bookables.services.base import permissions
from bookables.services.changes.site_changes import site_change
from bookables.services.hardware import catalog
from bookables.services.resources import node_changes, node_removal
from bookables.web.base.api_blueprints import api_blueprint
from bookables.web.base.api_schemas import DryRun, Effects, Json, text
from bookables.web.base.security import actor
from bookables.web.resources.api.resources import Node

blueprint = api_blueprint("nodes", permissions.require_admin)


class NodeCorrection(Schema):
    name = text(max_lengths.NAME)
    uri = text(max_lengths.ADDRESS)
    fleet = text(max_lengths.NAME)


class ChangedNode(Node, Effects):
    pass


def _values_of(node: NodeRow) -> Json:
    """Copies the node's fields, so that they outlast a dry run's rollback."""
    values = {name: getattr(node, name) for name in Node().fields}
    return values | {"fleet": {"name": node.fleet.name}}


@blueprint.get("/nodes/<id:node_id>")
@blueprint.output(Node)
def get_node(node_id: int) -> NodeRow:
    """Read a node"""
    return catalog.get_node(actor(), node_id)


@blueprint.patch("/nodes/<id:node_id>")
@blueprint.input(NodeCorrection)
@blueprint.input(DryRun, location="query")
@blueprint.output(ChangedNode)
def change_node(node_id: int, json_data: Json, query_data: Json) -> Json:
    """Give a node another name, URI or fleet"""
    with site_change(actor(), **query_data) as change:
        values = _values_of(node_changes.change(actor(), node_id, **json_data))
    return values | vars(change)


@blueprint.delete("/nodes/<id:node_id>")
@blueprint.input(DryRun, location="query")
@blueprint.output(ChangedNode)
def remove_node(node_id: int, query_data: Json) -> Json:
    """Remove a node. Its history stays, and nothing on it is erased."""
    with site_change(actor(), **query_data) as change:
        values = _values_of(catalog.get_node(actor(), node_id))
        node_removal.remove(actor(), node_id)
    return values | vars(change)
