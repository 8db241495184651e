"""API routes for restore points, downloads of disks, and deleted desktops."""

from apiflask import Schema
from flask import url_for
from marshmallow import fields

from bookables.core import max_lengths
from bookables.models import disks as rows
from bookables.services.desktops import (
    deleted_desktops,
    desktop_status,
    desktops,
    disk_downloads,
    restore_points,
)
from bookables.services.storage import disk_operations, purging
from bookables.web.base.api_blueprints import api_blueprint
from bookables.web.base.api_schemas import Json, Time, list_of, single_page, text
from bookables.web.base.security import actor
from bookables.web.desktops.api.desktops import Desktop

blueprint = api_blueprint("disks")


def _download_url(operation: rows.DiskOperation) -> str | None:
    page = url_for("disks.show", desktop_id=operation.desktop_id, _external=True)
    return f"{page}/{operation.name}.qcow2" if operation.expires_at else None


class DiskOperation(Schema):
    """A copy of a desktop's disks. After a failure, `error` says which disks the desktop has."""

    id = fields.Integer()
    kind = fields.Enum(rows.OperationKind, by_value=True)
    state = fields.Enum(rows.OperationState, by_value=True)
    name = fields.String()
    percent = fields.Integer()
    size = fields.Integer(allow_none=True)
    checksum = fields.String()
    error = fields.String(allow_none=True)
    url = fields.Function(_download_url, metadata={"type": "string", "nullable": True})


class RestorePoint(Schema):
    id = fields.Integer()
    name = fields.String()
    template = fields.String(attribute="template.name")
    version = fields.Integer(attribute="version.number", dump_default=None, allow_none=True)
    size_gib = fields.Integer()
    created_at = Time()
    expires_at = Time(allow_none=True)


class NewRestorePoint(Schema):
    name = text(max_lengths.NAME, required=True)


class DeletedDesktop(Schema):
    id = fields.Integer()
    name = fields.String()
    owner = fields.String(attribute="owner.username")
    deleted_at = Time()
    kept_until = Time()


def _id_of(name: str) -> int:
    return desktops.get_named(actor(), name).id


@blueprint.get("/desktops/<name>/disk-operations")
@blueprint.output(list_of(DiskOperation))
def list_disk_operations(name: str) -> Json:
    """List the latest copies of a desktop's disks, newest first"""
    return single_page(disk_operations.history(desktops.get_named(actor(), name)))


@blueprint.post("/desktops/<name>/disk-operations/stop")
@blueprint.output({}, 204)
def stop_disk_operation(name: str) -> str:
    """Stop the copy that is in progress. The desktop keeps the disks that it has."""
    disk_operations.cancel(actor(), _id_of(name))
    return ""


@blueprint.get("/desktops/<name>/restore-points")
@blueprint.output(list_of(RestorePoint))
def list_restore_points(name: str) -> Json:
    """List a desktop's restore points, oldest first"""
    return single_page(purging.points_of(desktops.get_named(actor(), name)))


@blueprint.post("/desktops/<name>/restore-points")
@blueprint.input(NewRestorePoint)
@blueprint.output(DiskOperation, 202)
def save_restore_point(name: str, json_data: Json) -> rows.DiskOperation:
    """Save a restore point of a stopped desktop"""
    return restore_points.save(actor(), _id_of(name), json_data["name"])


@blueprint.post("/desktops/<name>/restore-points/<id:point_id>/restore")
@blueprint.output(DiskOperation, 202)
def restore_desktop(name: str, point_id: int) -> rows.DiskOperation:
    """Put a stopped desktop's system disk back as it was. Its data disk stays as it is."""
    return restore_points.restore(actor(), _id_of(name), point_id)


@blueprint.delete("/desktops/<name>/restore-points/<id:point_id>")
@blueprint.output({}, 204)
def delete_restore_point(name: str, point_id: int) -> str:
    """Delete a restore point"""
    restore_points.delete(actor(), _id_of(name), point_id)
    return ""


@blueprint.post("/desktops/<name>/downloads/<any(system, data):disk>")
@blueprint.output(DiskOperation, 202)
def prepare_download(name: str, disk: str) -> rows.DiskOperation:
    """Prepare a stopped desktop's disk as one file. Fetch the operation's `url` with your token."""
    return disk_downloads.prepare(actor(), _id_of(name), disk)


@blueprint.get("/deleted-desktops")
@blueprint.output(list_of(DeletedDesktop))
def list_deleted_desktops() -> Json:
    """List the deleted desktops that you may bring back"""
    return single_page(deleted_desktops.visible(actor()))


@blueprint.post("/deleted-desktops/<id:desktop_id>/bring-back")
@blueprint.output(Desktop, 202)
def bring_back_desktop(desktop_id: int) -> desktop_status.Status:
    """Bring a deleted desktop back, with its disks but without its bookings"""
    return desktop_status.status_of(deleted_desktops.bring_back(actor(), desktop_id))


@blueprint.delete("/deleted-desktops/<id:desktop_id>")
@blueprint.output({}, 204)
def purge_desktop(desktop_id: int) -> str:
    """Erase a deleted desktop's disks now"""
    deleted_desktops.purge(actor(), desktop_id)
    return ""
