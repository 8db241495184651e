"""Admins' API routes for fleets, and for admitting and draining their nodes."""

from apiflask import Schema
from flask import Response
from marshmallow import fields

from bookables.core import max_lengths
from bookables.core.node_status import ReadingStatus
from bookables.models.fleets import FleetKind, Purpose
from bookables.services.base import permissions
from bookables.services.changes.site_changes import site_change
from bookables.services.resources import fleet_status, fleets, join_tokens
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
    with_effects,
)
from bookables.web.base.security import actor

blueprint = api_blueprint("fleets", permissions.require_admin)


class GpuGroup(Schema):
    model = fields.String(allow_none=True)
    cards = fields.Integer(allow_none=True)
    vram_mib = fields.Integer(allow_none=True)
    slices = fields.Dict(fields.String(), fields.Integer())
    simulated = fields.Boolean()
    problem = fields.String(allow_none=True)
    utilisation_percent = fields.Integer(allow_none=True)
    celsius = fields.Integer(allow_none=True)
    uncorrected_errors = fields.Integer(allow_none=True)


class MachineReport(Schema):
    """The hardware and software that a node last reported."""

    gpus = fields.List(fields.Nested(GpuGroup), allow_none=True)
    cpus = fields.Integer(allow_none=True)
    memory_mib = fields.Integer(allow_none=True)
    system = fields.String(allow_none=True)
    software = fields.String(allow_none=True)
    closed = fields.String(allow_none=True)


class Machine(Schema):
    """One node of a fleet."""

    name = fields.String()
    status = fields.Enum(ReadingStatus, by_value=True)
    cards = fields.Integer(allow_none=True)
    read_at = Time(allow_none=True)
    report = fields.Nested(MachineReport)
    problem = fields.String(allow_none=True)
    registered_at = Time(allow_none=True)
    first_report = fields.Nested(MachineReport, allow_none=True)
    node_id = fields.Integer(attribute="node.id", dump_default=None, allow_none=True)
    address = fields.String(attribute="node.uri", dump_default=None, allow_none=True)
    drained = fields.Boolean(attribute="node.drained", dump_default=False)
    has_credential = fields.Boolean()
    awaits_confirmation = fields.Boolean()
    proposed_address = fields.String(
        attribute="agent.proposed_uri", dump_default=None, allow_none=True
    )


class Fleet(Effects):
    id = fields.Integer(attribute="fleet.id")
    name = fields.String(attribute="fleet.name")
    kind = fields.Enum(FleetKind, by_value=True, attribute="fleet.kind")
    capabilities = fields.List(fields.String(), attribute="fleet.capabilities")
    share = fields.Nested(Share)
    config = fields.String(attribute="fleet.config")
    status = fields.Enum(ReadingStatus, by_value=True)
    error = fields.String(attribute="fleet.error", allow_none=True)
    node_count = fields.Integer(allow_none=True)
    cards = fields.Integer(allow_none=True)
    nodes = fields.List(fields.Nested(Machine))


class FleetChange(Schema):
    name = text(max_lengths.NAME)
    capabilities = fields.List(fields.Enum(Purpose, by_value=True))
    share = fields.Nested(Share, metadata={"description": "Its visibility."})
    config = text(max_lengths.CLUSTER_CONFIG, may_be_empty=True)


class NewFleet(FleetChange):
    name = text(max_lengths.NAME, required=True)
    kind = fields.Enum(FleetKind, by_value=True, required=True)


class TokenWish(Schema):
    """A request for a join token, with the minutes for which it is valid."""

    minutes = number(load_default=join_tokens.TOKEN_MINUTES)


class JoinToken(Schema):
    token = fields.String()
    expires_at = Time()


class NamedNode(Schema):
    node = text(max_lengths.EXTERNAL_NAME, required=True)


class Confirmation(NamedNode):
    address = text(max_lengths.ADDRESS, required=True)


@blueprint.get("/fleets")
@blueprint.output(list_of(Fleet))
def list_fleets() -> Json:
    """List fleets, with their nodes"""
    return single_page(fleet_status.all_fleets(actor()))


@blueprint.post("/fleets")
@blueprint.input(NewFleet)
@blueprint.input(DryRun, location="query")
@blueprint.output(Fleet, 201)
def create_fleet(json_data: Json, query_data: Json) -> Response:
    """Create a fleet"""
    kind = json_data.pop("kind")
    with site_change(actor(), **query_data) as change:
        fleet_id = fleets.create(actor(), kind, fleets.FleetChange(**json_data)).id
    if query_data["dry_run"]:
        return with_effects({}, change)
    return with_effects(Fleet().dump(fleet_status.view_of(actor(), fleet_id)), change, 201)


@blueprint.get("/fleets/<id:fleet_id>")
@blueprint.output(Fleet)
def get_fleet(fleet_id: int) -> fleet_status.FleetView:
    """Read a fleet"""
    return fleet_status.view_of(actor(), fleet_id)


@blueprint.patch("/fleets/<id:fleet_id>")
@blueprint.input(FleetChange)
@blueprint.input(DryRun, location="query")
@blueprint.output(Effects)
def change_fleet(fleet_id: int, json_data: Json, query_data: Json) -> Json:
    """Change a fleet's name, capabilities or visibility"""
    wanted = fleets.FleetChange(**json_data)
    with site_change(actor(), **query_data) as change:
        fleets.change(actor(), fleet_id, wanted)
    return vars(change)


@blueprint.delete("/fleets/<id:fleet_id>")
@blueprint.output({}, 204)
def delete_fleet(fleet_id: int) -> str:
    """Delete a cluster's fleet, or an empty one"""
    fleets.delete(actor(), fleet_id)
    return ""


@blueprint.post("/fleets/<id:fleet_id>/tokens")
@blueprint.input(TokenWish)
@blueprint.output(JoinToken, 201)
def mint_join_token(fleet_id: int, json_data: Json) -> join_tokens.NewJoinToken:
    """Make a join token, which is shown only this once"""
    return join_tokens.create_token(actor(), fleet_id, json_data["minutes"])


@blueprint.post("/fleets/<id:fleet_id>/confirm")
@blueprint.input(Confirmation)
@blueprint.output({}, 204)
def confirm_address(fleet_id: int, json_data: Json) -> str:
    """Confirm the address at which workers reach a node that has joined"""
    join_tokens.confirm(actor(), fleet_id, json_data["node"], json_data["address"])
    return ""


@blueprint.post("/fleets/<id:fleet_id>/revoke")
@blueprint.input(NamedNode)
@blueprint.output({}, 204)
def revoke_credential(fleet_id: int, json_data: Json) -> str:
    """Revoke a node's credential"""
    join_tokens.revoke(actor(), fleet_id, json_data["node"])
    return ""


@blueprint.post("/fleets/<id:fleet_id>/drain")
@blueprint.input(NamedNode)
@blueprint.input(DryRun, location="query")
@blueprint.output(Effects)
def drain_node(fleet_id: int, json_data: Json, query_data: Json) -> Json:
    """Drain a node"""
    with site_change(actor(), **query_data) as change:
        fleets.set_drained(actor(), fleet_id, json_data["node"], True)
    return vars(change)


@blueprint.post("/fleets/<id:fleet_id>/undrain")
@blueprint.input(NamedNode)
@blueprint.output({}, 204)
def undrain_node(fleet_id: int, json_data: Json) -> str:
    """Undo a node's drain"""
    fleets.set_drained(actor(), fleet_id, json_data["node"], False)
    return ""
