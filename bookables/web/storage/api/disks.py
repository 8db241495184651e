"""Admins' API routes that move a desktop's disks, and adopt many existing ones."""

from apiflask import Schema
from flask import request
from marshmallow import fields

from bookables.core import max_lengths
from bookables.errors import Invalid
from bookables.services.base import uploads
from bookables.services.desktops import desktops, disk_imports
from bookables.services.resources import disk_moves
from bookables.services.storage import images
from bookables.web.base import shared_blueprints
from bookables.web.base.api_schemas import DryRun, Effects, Json, text
from bookables.web.base.security import actor

blueprint = shared_blueprints.STORAGE_API


class Destination(Schema):
    """A node, a pool, or both. An empty pool is the one that the site creates on the node."""

    node = text(max_lengths.NAME, load_default=None)
    pool = text(max_lengths.EXTERNAL_NAME, may_be_empty=True, load_default=None)


class DiskImportOptions(DryRun):
    pool = text(max_lengths.EXTERNAL_NAME, required=True)
    template = text(max_lengths.NAME, required=True)
    profile = text(max_lengths.PROFILE, required=True)
    node = text(max_lengths.NAME)


class DiskImportLine(Schema):
    line = fields.Integer()
    owner = fields.String()
    disk = fields.String()
    outcome = fields.String()
    detail = fields.String()


class DiskImportReport(Schema):
    notes = fields.List(fields.String())
    lines = fields.List(fields.Nested(DiskImportLine))


@blueprint.post("/desktops/<name>/move")
@blueprint.input(Destination)
@blueprint.input(DryRun, location="query")
@blueprint.output(Effects, 202)
def move_desktop(name: str, json_data: Json, query_data: Json) -> Json:
    """Begin to move a stopped desktop's disks. The effects are those if it were finished now."""
    desktop_id = desktops.get_named(actor(), name).id
    if json_data["node"] is None and not json_data["pool"]:
        raise Invalid({"node": "Give a node, a pool, or both."})
    target = images.find_location(json_data["node"], json_data["pool"])
    change = disk_moves.preview(actor(), [desktop_id], target)
    if not query_data["dry_run"]:
        disk_moves.begin(actor(), [desktop_id], target)
    return vars(change)


@blueprint.post("/disks/adopt")
@blueprint.input(DiskImportOptions, location="query")
@blueprint.output(DiskImportReport, 202)
def adopt_disks(query_data: Json) -> disk_imports.Report:
    """Make desktops of a pool's disks, from a CSV or xlsx list of owners, sent as the body"""
    dry_run, data = query_data.pop("dry_run"), uploads.read(request.stream)
    return disk_imports.import_disks(
        actor(), data, disk_imports.Options(**query_data), dry_run=dry_run
    )
