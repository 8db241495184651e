"""API routes for listing, creating, starting, stopping and deleting desktops."""

from apiflask import Schema
from flask import Response
from marshmallow import fields

from bookables.core import max_lengths
from bookables.errors import Invalid
from bookables.models.desktops import Desktop as DesktopRow
from bookables.models.fleets import Purpose
from bookables.services.base import permissions
from bookables.services.bookings import new_booking
from bookables.services.changes.site_changes import SiteChange
from bookables.services.desktops import (
    cpu_sessions,
    desktop_power,
    desktop_sizes,
    desktop_status,
    desktops,
)
from bookables.services.hardware import catalog
from bookables.web.base.api_blueprints import api_blueprint
from bookables.web.base.api_schemas import (
    DryRun,
    Effects,
    Flag,
    Json,
    Paging,
    Time,
    list_of,
    number,
    page,
    text,
    with_effects,
)
from bookables.web.base.security import actor
from bookables.web.bookings.api import Booking

blueprint = api_blueprint("desktops")


class Gpu(Schema):
    id = fields.String(attribute="uuid")
    profile = fields.String()
    card = fields.String(attribute="card.label")
    card_id = fields.Integer()
    simulated = fields.Boolean(attribute="card.simulated")


class Desktop(Effects):
    name = fields.String(attribute="desktop.name")
    owner = fields.String(attribute="desktop.owner.username")
    state = fields.Enum(desktop_status.State, by_value=True)
    gpus = fields.List(fields.Nested(Gpu))
    profile = fields.String(attribute="desktop.resource.profile")
    gpu_count = fields.Integer(attribute="desktop.gpu_count")
    purpose = fields.Enum(Purpose, by_value=True, attribute="desktop.purpose")
    memory_mib = fields.Integer(attribute="desktop.memory_mib")
    vcpus = fields.Integer(attribute="desktop.vcpus")
    uuid = fields.String(attribute="desktop.uuid")
    template = fields.String(attribute="desktop.template.name", dump_default=None, allow_none=True)
    version = fields.Integer(attribute="desktop.version.number", dump_default=None, allow_none=True)
    node = fields.String(attribute="desktop.node.name")
    disk_gib = fields.Integer(attribute="desktop.system_disk_gib")
    discs = fields.List(fields.Integer(allow_none=True), attribute="desktop.disc_ids")
    boot_from_disc = fields.Boolean(attribute="desktop.boot_from_disc")
    without_gpu = fields.Boolean(attribute="runs_without_gpu")
    shutdown_at = Time(allow_none=True)
    data_gib = fields.Integer(attribute="desktop.data_gib")
    address = fields.String(attribute="desktop.address", allow_none=True)
    has_agent = fields.Boolean(attribute="desktop.has_agent")
    auto_start = fields.Boolean(attribute="desktop.auto_start")
    cpu_fallback = fields.Boolean(attribute="desktop.cpu_fallback")
    guest_vnc_port = fields.Integer(attribute="desktop.guest_vnc_port", allow_none=True)
    booking = fields.Nested(Booking, attribute="current", allow_none=True)
    progress = fields.String(allow_none=True)
    error = fields.String(attribute="trouble", allow_none=True)


class NewDesktop(Schema):
    name = text(max_lengths.DESKTOP_NAME, required=True)
    profile = text(max_lengths.PROFILE, required=True)
    template = text(max_lengths.NAME)
    gpu_count = fields.Integer(strict=True, load_default=1)
    data_gib = fields.Integer(strict=True, load_default=0)
    purpose = fields.Enum(Purpose, by_value=True, load_default=Purpose.DESKTOPS)


class DesktopChange(Schema):
    name = text(max_lengths.DESKTOP_NAME)
    auto_start = Flag()
    cpu_fallback = Flag()
    guest_vnc_port = number(allow_none=True)
    profile = text(max_lengths.PROFILE)
    memory_mib = number()
    vcpus = number()
    disk_gib = number()
    data_gib = number()


class StartRequest(Schema):
    minutes = fields.Integer(strict=True)
    restart = Flag(load_default=False)
    profile = text(max_lengths.PROFILE, load_default=None)


class StopRequest(Schema):
    force = Flag(load_default=False)


@blueprint.get("/desktops")
@blueprint.input(Paging, location="query")
@blueprint.output(list_of(Desktop))
def list_desktops(query_data: Json) -> Json:
    """List desktops"""
    query = permissions.visible_desktops(actor())
    return page(query, DesktopRow.id, query_data, desktop_status.statuses, lambda s: s.desktop.id)


@blueprint.post("/desktops")
@blueprint.input(NewDesktop)
@blueprint.output(Desktop, 201)
def create_desktop(json_data: Json) -> desktop_status.Status:
    """Create a desktop from a template"""
    named = json_data.get("template")
    template = next((t for t in desktops.templates_for(actor()) if named in (None, t.name)), None)
    if template is None:
        raise Invalid({"template": "No template of that name is open to you."})
    resource = catalog.find_resource(json_data["profile"])
    if resource is None:
        raise Invalid({"profile": "No profile of that name is open to you."})
    name, count = json_data["name"], json_data["gpu_count"]
    draft = desktops.DesktopDraft(
        name,
        actor(),
        resource,
        template,
        gpu_count=count,
        data_gib=json_data["data_gib"],
        purpose=json_data["purpose"],
    )
    return desktop_status.status_of(desktops.create(actor(), draft))


@blueprint.get("/desktops/<name>")
@blueprint.output(Desktop)
def get_desktop(name: str) -> desktop_status.Status:
    """Read a desktop"""
    return desktop_status.status_of(desktops.get_named(actor(), name))


@blueprint.patch("/desktops/<name>")
@blueprint.input(DesktopChange)
@blueprint.input(DryRun, location="query")
@blueprint.output(Desktop)
def change_desktop(name: str, json_data: Json, query_data: Json) -> Response:
    """Change a desktop's name, usual GPU, size or options. Only an admin sets `cpu_fallback`."""
    desktop = desktops.get_named(actor(), name)
    outcome = desktop_sizes.change(actor(), desktop.id, json_data, **query_data)
    changed = Desktop().dump(desktop_status.status_of(desktop))
    return with_effects(changed, SiteChange(outcome.effects, notes=outcome.notes))


@blueprint.delete("/desktops/<name>")
@blueprint.output({}, 204)
def delete_desktop(name: str) -> str:
    """Delete a desktop, and end its bookings. It can be brought back for some days."""
    desktops.delete(actor(), desktops.get_named(actor(), name).id)
    return ""


@blueprint.post("/desktops/<name>/start")
@blueprint.input(StartRequest)
@blueprint.output(Desktop, 202)
def start_desktop(name: str, json_data: Json) -> desktop_status.Status:
    """Start now

    With `minutes`, books a GPU from now on. Without, powers the desktop on within its booking,
    or else without a GPU, if that is allowed.
    """
    desktop = desktops.get_named(actor(), name)
    if "minutes" in json_data:
        new_booking.start_now(
            actor(),
            desktop.id,
            json_data["minutes"],
            restart=json_data["restart"],
            profile=json_data["profile"],
        )
    elif (
        desktop.cpu_fallback or desktops.session_of(desktop) or cpu_sessions.allowing_rule(desktop)
    ):
        desktop_power.power_on(actor(), desktop.id)
    else:
        raise Invalid({"minutes": "This desktop has no booking now, so say for how long."})
    return desktop_status.status_of(desktop)


@blueprint.post("/desktops/<name>/stop")
@blueprint.input(StopRequest)
@blueprint.output(Desktop, 202)
def stop_desktop(name: str, json_data: Json) -> desktop_status.Status:
    """Shut a desktop down. Its booked seat stays its own."""
    desktop = desktops.get_named(actor(), name)
    desktop_power.power_off(actor(), desktop.id, force=json_data["force"])
    return desktop_status.status_of(desktop)
