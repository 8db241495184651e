"""API routes for cards, the desktops on them, and their nodes' exporters and cordons."""

from apiflask import Schema
from flask import Response
from marshmallow import fields

from bookables.core import max_lengths
from bookables.models.bookings import Booking as BookingRow
from bookables.models.hardware import Node as NodeRow
from bookables.services.bookings import booking_lookup
from bookables.services.changes.site_changes import site_change
from bookables.services.hardware import catalog
from bookables.services.hardware.allocation import Allocation, allocations
from bookables.services.hardware.card_state import Health
from bookables.services.planning import plans
from bookables.services.resources import card_admin, resources
from bookables.web.base import shared_blueprints
from bookables.web.base.api_blueprints import admins_only
from bookables.web.base.api_schemas import (
    DryRun,
    Effects,
    Flag,
    Json,
    list_of,
    number,
    single_page,
    text,
    with_effects,
)
from bookables.web.base.security import actor
from bookables.web.bookings.api import Booking
from bookables.web.resources.api.resources import Node

blueprint = shared_blueprints.DEVICES_API


class Profile(Schema):
    name = fields.String(attribute="profile")
    seats = fields.Integer(allow_none=True)
    vram_mib = fields.Integer(allow_none=True)
    mode = fields.String()
    enabled = fields.Boolean()


class Tenant(Schema):
    """A session on a card."""

    booking_id = fields.Integer(attribute="booking.id")
    desktop = fields.String(attribute="booking.desktop.name")
    releasing = fields.Boolean()


class Card(Effects):
    id = fields.Integer(attribute="card.id")
    model = fields.String(attribute="card.model")
    alias = fields.String(attribute="card.alias", allow_none=True)
    label = fields.String(attribute="card.label")
    mode = fields.String()
    target_mode = fields.String(allow_none=True)
    health = fields.Enum(Health, by_value=True)
    obstacle = fields.String(attribute="card.obstacle", allow_none=True)
    node = fields.String(attribute="card.node.name")
    fleet = fields.String(attribute="card.node.fleet.name")
    type = fields.String()
    vram_mib = fields.Integer(attribute="card.vram_mib", allow_none=True)
    vram_allocated_mib = fields.Integer(attribute="vram_mib")
    cores_percent = fields.Float(attribute="percent")
    pool = fields.String(allow_none=True)
    target_pool = fields.String(attribute="card.pool.name", dump_default=None, allow_none=True)
    sessions = fields.List(fields.Nested(Tenant), attribute="tenants")
    simulated = fields.Boolean(attribute="card.simulated")
    planned_only = fields.Boolean(attribute="card.planned_only")
    nvlink_group = fields.Function(
        lambda allocation: [card.id for card in allocation.card.linked_cards],
        metadata={
            "type": "array",
            "items": {"type": "integer"},
            "description": "The ids of the cards that NVLink joins, this one included.",
        },
    )
    profiles = fields.List(fields.Nested(Profile), attribute="card.profiles")


class CardChange(Schema):
    # The released API promises this length. The service trims the alias, and has a lower limit.
    alias = text(200, may_be_empty=True, allow_none=True)
    profiles = fields.List(
        text(max_lengths.PROFILE), metadata={"description": "All that are to be enabled."}
    )
    mode = text(32)
    pool_id = number(allow_none=True)
    now = Flag(load_default=False, metadata={"description": "End sessions to switch at once."})
    planned_only = Flag()
    removed = Flag()


class NodeChange(Schema):
    exporter = text(max_lengths.ADDRESS, required=True, allow_none=True)


def _allocation_of(card_id: int) -> Allocation:
    card = catalog.get_card(actor(), card_id)
    return next(allocation for allocation in allocations([card.node_id]) if allocation.card is card)


@blueprint.get("/cards")
@admins_only
@blueprint.output(list_of(Card))
def list_cards() -> Json:
    """List cards"""
    return single_page(sorted(allocations(), key=lambda allocation: allocation.card.id))


@blueprint.get("/cards/<id:card_id>")
@blueprint.output(Card)
def get_card(card_id: int) -> Allocation:
    """Read a card"""
    return _allocation_of(card_id)


@blueprint.patch("/cards/<id:card_id>")
@blueprint.input(CardChange)
@blueprint.input(DryRun, location="query")
@blueprint.output(Effects)
def change_card(card_id: int, json_data: Json, query_data: Json) -> Json:
    """Set a card's alias, profiles, mode, pool or planning, or remove it"""
    now = json_data["now"]
    with site_change(actor(), **query_data) as change:
        catalog.get_card(actor(), card_id)
        if "alias" in json_data:
            card_admin.set_alias(actor(), card_id, json_data["alias"])
        if "profiles" in json_data:
            resources.set_profiles(actor(), card_id, json_data["profiles"])
        if "mode" in json_data:
            card_admin.change_mode(actor(), card_id, json_data["mode"], now=now)
        if "pool_id" in json_data:
            card_admin.change_pool(actor(), card_id, json_data["pool_id"], now=now)
        if "planned_only" in json_data:
            plans.set_planned_only(actor(), card_id, json_data["planned_only"])
        if "removed" in json_data:
            resources.set_removed(actor(), card_id, json_data["removed"])
    return vars(change)


@blueprint.post("/cards/<id:card_id>/cancel-change")
@blueprint.input(DryRun, location="query")
@blueprint.output(Effects)
def cancel_card_change(card_id: int, query_data: Json) -> Json:
    """Cancel a queued change of mode or pool"""
    with site_change(actor(), **query_data) as change:
        card_admin.cancel_change(actor(), card_id)
    return vars(change)


@blueprint.post("/cards/<id:card_id>/fault")
@blueprint.input(DryRun, location="query")
@blueprint.output(Card)
def fault_card(card_id: int, query_data: Json) -> Response:
    """Mark a card faulty: end its sessions, and move its bookings"""
    return _set_faulty(card_id, True, **query_data)


@blueprint.post("/cards/<id:card_id>/restore")
@blueprint.input(DryRun, location="query")
@blueprint.output(Card)
def restore_card(card_id: int, query_data: Json) -> Response:
    """Put a faulty card back"""
    return _set_faulty(card_id, False, **query_data)


def _set_faulty(card_id: int, faulty: bool, dry_run: bool) -> Response:
    with site_change(actor(), dry_run=dry_run) as change:
        card_admin.set_faulty(actor(), card_id, faulty)
        changed = Card().dump(_allocation_of(card_id))
    return with_effects(changed, change)


@blueprint.put("/nodes/<id:node_id>/exporter")
@blueprint.input(NodeChange)
@blueprint.output(Node)
def set_node_exporter(node_id: int, json_data: Json) -> NodeRow:
    """Say where a node's DCGM exporter is"""
    node = catalog.get_node(actor(), node_id)
    card_admin.set_exporter(actor(), node, json_data["exporter"])
    return node


@blueprint.post("/nodes/<id:node_id>/acknowledge")
@blueprint.output(Node)
def acknowledge_node(node_id: int) -> NodeRow:
    """Acknowledge a fatal Xid, and lift the cordon"""
    card_admin.lift_cordon(actor(), node_id)
    return catalog.get_node(actor(), node_id)


@blueprint.post("/bookings/<id:booking_id>/remove")
@blueprint.output(Booking, 202)
def remove_desktop(booking_id: int) -> BookingRow:
    """Remove a desktop from its cards"""
    card_admin.end_session(actor(), booking_id)
    return booking_lookup.get_booking(actor(), booking_id)
