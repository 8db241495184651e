"""API routes for ISOs, for installing from one, and for a desktop's CD drives."""

from apiflask import Schema
from flask import request
from marshmallow import fields

from bookables.core import max_lengths
from bookables.errors import Invalid
from bookables.models import isos as rows
from bookables.models.templates import ImageState
from bookables.services.desktops import desktop_sizes, desktop_status, desktops, installing
from bookables.services.storage import isos, staged_uploads, templates
from bookables.web.base.api_blueprints import admins_only, api_blueprint
from bookables.web.base.api_schemas import Flag, Json, list_of, number, single_page, text
from bookables.web.base.security import actor
from bookables.web.desktops.api.desktops import Desktop
from bookables.web.storage.api.templates import Offset
from bookables.web.storage.body_limits import allow_large_body

blueprint = api_blueprint("isos")
allow_large_body(blueprint, "upload_iso", staged_uploads.LARGEST_UPLOAD)


class Iso(Schema):
    id = fields.Integer()
    name = fields.String()
    state = fields.Enum(ImageState, by_value=True)
    error = fields.String(allow_none=True)
    node = fields.String(attribute="node.name")
    pool = fields.String(attribute="pool.name", dump_default=None, allow_none=True)
    size = fields.Integer(allow_none=True)
    received = fields.Function(isos.received, metadata={"type": "integer"})


class NewIso(Schema):
    """An ISO's source: `name` and `size` for an upload, or `pool` and `volume`."""

    name = text(max_lengths.EXTERNAL_NAME)
    size = fields.Integer(strict=True)
    volume = text(max_lengths.EXTERNAL_NAME)
    node = text(max_lengths.NAME, load_default=None)
    pool = text(max_lengths.EXTERNAL_NAME, load_default=None)


class Discs(Schema):
    """The id of the ISO in each drive. A drive that is left out is emptied."""

    first_disc = number(allow_none=True, load_default=None)
    second_disc = number(allow_none=True, load_default=None)
    boot_from_disc = Flag(load_default=False)


class Installation(Schema):
    name = text(max_lengths.DESKTOP_NAME, required=True)
    profile = text(max_lengths.PROFILE, required=True)
    disk_gib = number(required=True)
    first_disc = number(required=True)
    second_disc = number(allow_none=True, load_default=None)


@blueprint.get("/isos")
@blueprint.output(list_of(Iso))
def list_isos() -> Json:
    """List the ISOs"""
    return single_page(isos.all_isos(actor()))


@blueprint.post("/isos")
@admins_only
@blueprint.input(NewIso)
@blueprint.output(Iso, 202)
def add_iso(json_data: Json) -> rows.Iso:
    """Add an ISO: by upload, or from a pool"""
    node, pool = json_data["node"], json_data["pool"]
    match [key for key in ("name", "size", "volume") if key in json_data]:
        case ["name", "size"]:
            return isos.begin_upload(actor(), json_data["name"], json_data["size"], node, pool)
        case ["volume"] if pool:
            return isos.adopt(actor(), node, pool, json_data["volume"])
    raise Invalid({"size": "Give either name and size, or pool and volume."})


@blueprint.put("/isos/<id:iso_id>/image")
@blueprint.input(Offset, location="query")
@blueprint.output(Iso)
def upload_iso(iso_id: int, query_data: Json) -> rows.Iso:
    """Send an upload's bytes as the body: all of them, or a part from `offset` on"""
    return isos.receive(actor(), iso_id, query_data["offset"], request.stream)


@blueprint.delete("/isos/<id:iso_id>")
@blueprint.output({}, 204)
def delete_iso(iso_id: int) -> str:
    """Delete an ISO that is in no drive. An adopted file stays in its pool."""
    isos.delete(actor(), iso_id)
    return ""


@blueprint.post("/templates/<id:template_id>/install")
@admins_only
@blueprint.input(Installation)
@blueprint.output(Desktop, 201)
def install_from_iso(template_id: int, json_data: Json) -> desktop_status.Status:
    """Make a desktop with a blank disk, an installer and this template's hardware"""
    template = templates.get_managed(actor(), template_id)
    resource = desktop_sizes.open_resource(actor(), json_data["profile"])
    draft = desktops.DesktopDraft(
        json_data["name"], actor(), resource, template, disk_gib=json_data["disk_gib"]
    )
    disc_ids = [json_data[drive] for drive in installing.DRIVES]
    return desktop_status.status_of(installing.create_blank(actor(), draft, disc_ids))


@blueprint.put("/desktops/<name>/discs")
@blueprint.input(Discs)
@blueprint.output(Desktop, 202)
def set_discs(name: str, json_data: Json) -> desktop_status.Status:
    """Change or eject a desktop's discs, and set its boot order"""
    desktop = desktops.get_named(actor(), name)
    disc_ids = [json_data[drive] for drive in installing.DRIVES]
    installing.set_discs(actor(), desktop.id, disc_ids, boot_from_disc=json_data["boot_from_disc"])
    return desktop_status.status_of(desktop)
