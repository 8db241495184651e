"""Admins' API routes for resources and nodes."""

from apiflask import Schema
from marshmallow import fields

from bookables.core import max_lengths
from bookables.models.hardware import Node as NodeRow
from bookables.services.base import permissions
from bookables.services.changes.site_changes import site_change
from bookables.services.hardware import catalog
from bookables.services.people import share_lists
from bookables.services.resources import resources
from bookables.web.base.api_blueprints import api_blueprint
from bookables.web.base.api_schemas import (
    DryRun,
    Effects,
    Json,
    Share,
    Time,
    list_of,
    number,
    single_page,
    text,
)
from bookables.web.base.security import actor

blueprint = api_blueprint("resources", permissions.require_admin)


class ResourceChange(Schema):
    name = text(max_lengths.DISPLAY_NAME)
    description = text(max_lengths.DESCRIPTION, may_be_empty=True)
    family = text(max_lengths.NAME, data_key="rule")
    seat_cap = number(allow_none=True)
    share = fields.Nested(Share)


class Resource(ResourceChange):
    id = fields.Integer()
    profile = fields.String()
    model = fields.String()
    vram_mib = fields.Integer(allow_none=True)
    cards = fields.Integer()
    seats = fields.Integer()
    simulated = fields.Boolean()


class Node(Schema):
    id = fields.Integer()
    name = fields.String()
    uri = fields.String()
    fleet = fields.String(attribute="fleet.name")
    memory_mib = fields.Integer(allow_none=True)
    read_at = Time(allow_none=True)
    error = fields.String(allow_none=True)
    cordon = fields.String(allow_none=True)
    exporter = fields.String(allow_none=True)
    telemetry_error = fields.String(allow_none=True)


class NewNode(Schema):
    name = text(max_lengths.NAME, required=True)
    uri = text(max_lengths.ADDRESS, required=True)
    simulated = fields.List(text(max_lengths.EXTERNAL_NAME), load_default=list)


@blueprint.get("/resources")
@blueprint.output(list_of(Resource))
def list_resources() -> Json:
    """List the profiles that are enabled on some card"""
    own = ("id", "profile", "name", "description", "family", "seat_cap")
    return single_page(
        [
            vars(offer)
            | {name: getattr(offer.resource, name) for name in own}
            | {"share": share_lists.names_of(offer.resource.share_list.shares)}
            for offer in catalog.offers()
        ]
    )


@blueprint.patch("/resources/<id:resource_id>")
@blueprint.input(ResourceChange)
@blueprint.input(DryRun, location="query")
@blueprint.output(Effects)
def change_resource(resource_id: int, json_data: Json, query_data: Json) -> Json:
    """Change a resource"""
    share = json_data.pop("share", None)
    with site_change(actor(), **query_data) as change:
        resources.change_resource(actor(), resource_id, json_data, share)
    return vars(change)


@blueprint.get("/nodes")
@blueprint.output(list_of(Node))
def list_nodes() -> Json:
    """List nodes"""
    return single_page(catalog.all_nodes())


@blueprint.post("/nodes")
@blueprint.input(NewNode)
@blueprint.output(Node, 201)
def add_node(json_data: Json) -> NodeRow:
    """Add a node. A worker then reads its cards."""
    return resources.add_node(actor(), **json_data)
