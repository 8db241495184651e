"""API routes for templates, their versions and the copies of their images."""

from apiflask import Schema
from flask import request
from marshmallow import fields, validate

from bookables.core import max_lengths
from bookables.core.web_apps import AppKind
from bookables.errors import Invalid
from bookables.models import templates as rows
from bookables.services.desktops import desktops, template_saving
from bookables.services.people import share_lists
from bookables.services.people.share_lists import ShareNames
from bookables.services.storage import images, staged_uploads, templates
from bookables.web.base.api_blueprints import api_blueprint
from bookables.web.base.api_schemas import Flag, Json, Share, list_of, number, single_page, text
from bookables.web.base.security import actor
from bookables.web.storage.body_limits import allow_large_body

blueprint = api_blueprint("templates")
allow_large_body(blueprint, "upload_image", staged_uploads.LARGEST_UPLOAD)


class ImageCopy(Schema):
    node = fields.String(attribute="node.name")
    pool = fields.Function(lambda copy: copy.pool.name if copy.pool else None)
    volume = fields.String()
    state = fields.Enum(rows.ImageState, by_value=True)
    percent = fields.Integer()
    error = fields.String(allow_none=True)


class Version(Schema):
    template_id = fields.Integer()
    number = fields.Integer()
    state = fields.Enum(rows.ImageState, by_value=True)
    error = fields.String(allow_none=True)
    note = fields.String()
    origin = fields.Enum(rows.ImageOrigin, by_value=True)
    source = fields.String()
    format = fields.String(allow_none=True)
    size = fields.Integer(allow_none=True)
    received = fields.Function(images.received, metadata={"type": "integer"})
    capacity = fields.Integer(allow_none=True)
    checksum = fields.String(allow_none=True)
    cleaned = fields.Boolean()
    copies = fields.List(fields.Nested(ImageCopy))


class WebApp(Schema):
    """A web server in the guest. Its kind says how the site signs in to it."""

    name = text(max_lengths.NAME, required=True)
    port = number(required=True)
    kind = fields.String(load_default="web", validate=validate.OneOf([k.value for k in AppKind]))


class TemplateChange(Schema):
    name = text(max_lengths.NAME)
    description = text(max_lengths.DESCRIPTION, may_be_empty=True)
    system = fields.Enum(rows.GuestSystem, by_value=True)
    firmware = fields.Enum(rows.Firmware, by_value=True)
    secure_boot = Flag()
    disk_bus = fields.Enum(rows.DiskBus, by_value=True)
    network_model = fields.Enum(rows.NetworkModel, by_value=True)
    isolated = Flag()
    vcpus = number()
    memory_mib = number()
    disk_gib = number(allow_none=True)
    network = text(max_lengths.EXTERNAL_NAME, allow_none=True)
    min_vram_gib = number(allow_none=True)
    profiles = fields.List(text(max_lengths.PROFILE))
    apps = fields.List(fields.Nested(WebApp))
    share = fields.Nested(Share)


class Template(TemplateChange):
    """A template. Only those who may change it get `share` and `versions`."""

    id = fields.Integer()
    state = fields.String()
    version = fields.Integer(allow_none=True)
    versions = fields.List(fields.Nested(Version))


class NewVersion(Schema):
    """A new version's source: `size` for an upload, `pool` and `volume`, or a `desktop`."""

    size = fields.Integer(strict=True)
    file_name = text(max_lengths.EXTERNAL_NAME, load_default="upload")
    volume = text(max_lengths.EXTERNAL_NAME)
    desktop = text(max_lengths.DESKTOP_NAME)
    node = text(max_lengths.NAME, load_default=None)
    pool = text(max_lengths.EXTERNAL_NAME, load_default=None)
    note = text(max_lengths.NOTE, may_be_empty=True, load_default="")
    clean = Flag(load_default=None)


class SavedTemplate(Schema):
    name = text(max_lengths.NAME, load_default="")
    description = text(max_lengths.DESCRIPTION, may_be_empty=True, load_default="")
    share = fields.Nested(Share, load_default=ShareNames)
    clean = Flag(load_default=None)


class Offset(Schema):
    offset = fields.Integer(
        load_default=0, validate=validate.Range(0, staged_uploads.LARGEST_UPLOAD)
    )


class CopyRequest(Schema):
    nodes = fields.List(text(max_lengths.NAME), load_default=None)


def _template_json(template: rows.Template) -> Json:
    about = {key: getattr(template, key) for key in ("id", "state", *templates.SETTINGS)}
    about["version"] = template.current.number if template.current else None
    if templates.may_manage(actor(), template):
        about |= {
            "versions": template.versions,
            "share": share_lists.names_of(template.share_list.shares),
        }
    return about


@blueprint.get("/templates")
@blueprint.output(list_of(Template))
def list_templates() -> Json:
    """List the templates that are open to you"""
    return single_page([_template_json(template) for template in templates.visible(actor())])


@blueprint.post("/templates")
@blueprint.input(TemplateChange)
@blueprint.output(Template, 201)
def create_template(json_data: Json) -> Json:
    """Create a template, which then needs a version"""
    share = json_data.pop("share", ShareNames())
    return _template_json(templates.create(actor(), json_data, share))


@blueprint.get("/templates/<id:template_id>")
@blueprint.output(Template)
def get_template(template_id: int) -> Json:
    """Read a template"""
    return _template_json(templates.get_template(actor(), template_id))


@blueprint.patch("/templates/<id:template_id>")
@blueprint.input(TemplateChange)
@blueprint.output(Template)
def change_template(template_id: int, json_data: Json) -> Json:
    """Change a template. Existing desktops stay as they are."""
    share = json_data.pop("share", None)
    return _template_json(templates.change(actor(), template_id, json_data, share))


@blueprint.delete("/templates/<id:template_id>")
@blueprint.output({}, 204)
def delete_template(template_id: int) -> str:
    """Delete a template that no desktop uses"""
    templates.delete(actor(), template_id)
    return ""


@blueprint.post("/templates/<id:template_id>/versions")
@blueprint.input(NewVersion)
@blueprint.output(Version, 202)
def add_version(template_id: int, json_data: Json) -> rows.TemplateVersion:
    """Add a version: by upload, from a pool, or from a stopped desktop"""
    templates.get_managed(actor(), template_id)
    node, pool, note = json_data["node"], json_data["pool"], json_data["note"]
    match [key for key in ("size", "volume", "desktop") if key in json_data]:
        case ["size"]:
            name, size = json_data["file_name"], json_data["size"]
            return images.begin_upload(actor(), template_id, name, size, node, pool, note)
        case ["volume"] if pool:
            return images.adopt(actor(), template_id, node, pool, json_data["volume"], note)
        case ["desktop"]:
            desktop = desktops.get_named(actor(), json_data["desktop"])
            return template_saving.save_as_version(
                actor(), desktop.id, template_id, note, json_data["clean"]
            )
    raise Invalid({"size": "Give one of: size; pool and volume; desktop."})


@blueprint.put("/templates/<id:template_id>/versions/<id:number>/image")
@blueprint.input(Offset, location="query")
@blueprint.output(Version)
def upload_image(template_id: int, number: int, query_data: Json) -> rows.TemplateVersion:
    """Send an upload's bytes as the body

    Send all of them, or a part from `offset` on. After a break, go on from `received`.
    """
    return images.receive(actor(), template_id, number, query_data["offset"], request.stream)


@blueprint.post("/templates/<id:template_id>/versions/<id:number>/copies")
@blueprint.input(CopyRequest)
@blueprint.output(Version, 202)
def copy_version(template_id: int, number: int, json_data: Json) -> rows.TemplateVersion:
    """Copy a version to some nodes ahead of time, or to all"""
    images.distribute(actor(), template_id, number, json_data["nodes"])
    return images.get_version(actor(), template_id, number)


@blueprint.delete("/templates/<id:template_id>/versions/<id:number>")
@blueprint.output({}, 204)
def delete_version(template_id: int, number: int) -> str:
    """Delete a version that no desktop uses"""
    images.delete_version(actor(), template_id, number)
    return ""


@blueprint.post("/desktops/<name>/template")
@blueprint.input(SavedTemplate)
@blueprint.output(Version, 202)
def save_as_template(name: str, json_data: Json) -> rows.TemplateVersion:
    """Turn a stopped desktop into a new template

    A Linux image loses its accounts and identity, unless `clean` is false. No other system does.
    """
    share, clean = json_data.pop("share"), json_data.pop("clean")
    return template_saving.save_as_template(
        actor(), desktops.get_named(actor(), name).id, json_data, share, clean=clean
    )
