"""Cards, pools, readings of use, and launching on a chosen card."""

from apiflask import Schema
from marshmallow import fields, validate

from bookables.core.spans import Span
from bookables.db import writing
from bookables.errors import NotFound
from bookables.models.bookings import Booking as BookingRow
from bookables.models.hardware import Node as NodeRow
from bookables.services.bookings import bookings
from bookables.services.capacity import availability
from bookables.services.desktops import card_choice, desktops
from bookables.services.hardware import catalog
from bookables.services.hardware.allocation import Allocation, Health, allocations
from bookables.services.monitoring import gpu_usage
from bookables.services.people import share_lists
from bookables.services.planning import plans
from bookables.services.resources import card_admin, card_pools, resources
from bookables.web.api.bookings import Booking
from bookables.web.api.common import (
    DryRun,
    Effect,
    Effects,
    Flag,
    Json,
    Share,
    admins_only,
    id_argument,
    list_of,
    number,
    subject,
    text,
    whole_list,
)
from bookables.web.api.planning import Window
from bookables.web.api.resources import Node
from bookables.web.security import actor

blueprint = subject("devices")

_MINUTES = validate.Range(1, bookings.LONGEST_START_NOW)


class Profile(Schema):
    name = fields.String(attribute="profile")
    seats = fields.Integer(allow_none=True)
    vram_mib = fields.Integer(allow_none=True)
    mode = fields.String()
    enabled = fields.Boolean()


class Tenant(Schema):
    booking_id = fields.Integer(attribute="booking.id")
    desktop = fields.String(attribute="booking.desktop.name")
    releasing = fields.Boolean()


class Card(Schema):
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
    profiles = fields.List(fields.Nested(Profile), attribute="card.profiles")


class CardChange(Schema):
    alias = text(200, may_be_empty=True, allow_none=True)
    profiles = fields.List(text(120), metadata={"description": "All that are to be enabled."})
    mode = text(32)
    pool_id = number(allow_none=True)
    now = Flag(load_default=False, metadata={"description": "End sessions to switch at once."})
    planned_only = Flag()
    removed = Flag()


class NodeChange(Schema):
    exporter = text(500, required=True, allow_none=True)


class Pool(Schema):
    id = fields.Integer(dump_only=True)
    name = text(80, required=True)
    share = fields.Nested(Share)
    card_ids = fields.List(fields.Integer(), dump_only=True)
    effects = fields.List(fields.Nested(Effect), dump_only=True)


class UseQuery(Window):
    card_id = id_argument()


class Use(Schema):
    times = fields.List(fields.Integer(), metadata={"description": "POSIX seconds."})
    allocated = fields.List(fields.Float(allow_none=True))
    used = fields.List(fields.Float(allow_none=True))


class LaunchQuery(Schema):
    minutes = fields.Integer(load_default=60, validate=_MINUTES)


class LaunchOption(Schema):
    card_id = fields.Integer()
    card = fields.String()
    case = fields.Enum(card_choice.Case, by_value=True)
    detail = fields.String()
    free_mib = fields.Integer(allow_none=True)
    profiles = fields.List(fields.String())


class Launch(Schema):
    minutes = fields.Integer(strict=True, required=True, validate=_MINUTES)
    card_id = number(required=True)
    quota_mib = number()


def _described(card_id: int) -> Allocation:
    card = catalog.get_card(actor(), card_id)
    return next(given for given in allocations([card.node_id]) if given.card is card)


def _pool(pool_id: int) -> Json:
    pool = card_pools.get_pool(actor(), pool_id)
    cards = [card.id for card in card_pools.cards_of(pool)]
    share = share_lists.names_of(pool.share_list.shares)
    return {"id": pool.id, "name": pool.name, "share": share, "card_ids": cards}


@blueprint.get("/cards")
@admins_only
@blueprint.output(list_of(Card))
def list_cards() -> Json:
    """List cards"""
    return whole_list(sorted(allocations(), key=lambda given: given.card.id))


@blueprint.get("/cards/<id:card_id>")
@blueprint.output(Card)
def get_card(card_id: int) -> Allocation:
    """Read a card"""
    return _described(card_id)


@blueprint.patch("/cards/<id:card_id>")
@blueprint.input(CardChange)
@blueprint.input(DryRun, location="query")
@blueprint.output(Effects)
def change_card(card_id: int, json_data: Json, query_data: Json) -> Json:
    """Set a card's alias, profiles, mode, pool or planning, or remove it"""
    effects, now = [], json_data["now"]
    with writing(**query_data):
        catalog.get_card(actor(), card_id)
        if "alias" in json_data:
            card_admin.set_alias(actor(), card_id, json_data["alias"])
        if "profiles" in json_data:
            effects += resources.set_profiles(actor(), card_id, json_data["profiles"])
        if "mode" in json_data:
            effects += card_admin.change_mode(actor(), card_id, json_data["mode"], now=now)
        if "pool_id" in json_data:
            effects += card_admin.change_pool(actor(), card_id, json_data["pool_id"], now=now)
        if "planned_only" in json_data:
            effects += plans.set_planned_only(actor(), card_id, json_data["planned_only"])
        if "removed" in json_data:
            effects += resources.set_removed(actor(), card_id, json_data["removed"])
    return {"effects": effects}


@blueprint.post("/cards/<id:card_id>/cancel-change")
@blueprint.input(DryRun, location="query")
@blueprint.output(Effects)
def cancel_card_change(card_id: int, query_data: Json) -> Json:
    """Cancel a queued change of mode or pool"""
    return {"effects": card_admin.cancel_change(actor(), card_id, **query_data)}


@blueprint.post("/cards/<id:card_id>/fault")
@blueprint.output(Card)
def fault_card(card_id: int) -> Allocation:
    """Mark a card faulty: end its sessions, and move its bookings"""
    card_admin.set_faulty(actor(), card_id, True)
    return _described(card_id)


@blueprint.post("/cards/<id:card_id>/restore")
@blueprint.output(Card)
def restore_card(card_id: int) -> Allocation:
    """Put a faulty card back"""
    card_admin.set_faulty(actor(), card_id, False)
    return _described(card_id)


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


@blueprint.get("/pools")
@blueprint.output(list_of(Pool))
def list_pools() -> Json:
    """List pools of cards"""
    return whole_list([_pool(pool.id) for pool in card_pools.all_pools(actor())])


@blueprint.post("/pools")
@blueprint.input(Pool)
@blueprint.output(Pool, 201)
def create_pool(json_data: Json) -> Json:
    """Create a pool"""
    return _pool(card_pools.save_pool(actor(), None, json_data["name"], json_data.get("share"))[0])


@blueprint.put("/pools/<id:pool_id>")
@blueprint.input(Pool)
@blueprint.input(DryRun, location="query")
@blueprint.output(Pool)
def change_pool(pool_id: int, json_data: Json, query_data: Json) -> Json:
    """Rename a pool, or change its share list"""
    name, share = json_data["name"], json_data.get("share")
    _, effects = card_pools.save_pool(actor(), pool_id, name, share, **query_data)
    return _pool(pool_id) | {"effects": effects}


@blueprint.delete("/pools/<id:pool_id>")
@blueprint.output({}, 204)
def delete_pool(pool_id: int) -> str:
    """Delete an empty pool"""
    card_pools.delete_pool(actor(), pool_id)
    return ""


@blueprint.get("/use")
@admins_only
@blueprint.input(UseQuery, location="query")
@blueprint.output(Use)
def get_card_use(query_data: Json) -> gpu_usage.UsageSeries:
    """Allocated beside used, in percent, for one card or the mean of all. Null is a gap."""
    window = Span(query_data["start"], query_data["end"])
    availability.check_window(window)
    return gpu_usage.of_cards(window, query_data.get("card_id"))


@blueprint.get("/bookings/<id:booking_id>/use")
@blueprint.output(Use)
def get_session_use(booking_id: int) -> gpu_usage.UsageSeries:
    """A session's use, in percent of its own share"""
    booking = bookings.get_booking(actor(), booking_id)
    if booking.session is None:
        raise NotFound("That booking has had no session.")
    return gpu_usage.of_session(booking)


@blueprint.post("/bookings/<id:booking_id>/remove")
@blueprint.output(Booking, 202)
def remove_desktop(booking_id: int) -> BookingRow:
    """Remove a desktop from its cards"""
    card_admin.remove_desktop(actor(), booking_id)
    return bookings.get_booking(actor(), booking_id)


@blueprint.get("/desktops/<name>/launch")
@blueprint.input(LaunchQuery, location="query")
@blueprint.output(list_of(LaunchOption))
def list_launch_options(name: str, query_data: Json) -> Json:
    """Which cards could take a desktop now, and why the others cannot"""
    offered = card_choice.dialog(
        actor(), desktops.get_named(actor(), name).id, query_data["minutes"]
    )
    return whole_list(
        [
            {
                "card_id": option.allocation.card.id,
                "card": option.allocation.card.label,
                "case": option.case,
                "detail": card_choice.explain(option, offered),
                "free_mib": option.free_mib,
                "profiles": [row.profile for row in option.profiles],
            }
            for option in offered.options
        ]
    )


@blueprint.post("/desktops/<name>/launch")
@blueprint.input(Launch)
@blueprint.output(Booking, 202)
def launch_desktop(name: str, json_data: Json) -> BookingRow:
    """Start now on a chosen card"""
    return card_choice.launch(actor(), desktops.get_named(actor(), name).id, **json_data)
