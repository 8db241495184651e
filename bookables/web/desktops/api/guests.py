"""API routes for a desktop's reset, data disk and connections, and its owner's keys and limits."""

from apiflask import Schema
from flask import Response
from marshmallow import fields

from bookables.services.desktops import (
    desktop_limits,
    desktop_status,
    desktops,
    guest_access,
    resets,
)
from bookables.web.base import shared_blueprints
from bookables.web.base.api_schemas import Json, number
from bookables.web.base.security import actor
from bookables.web.desktops.api.desktops import Desktop
from bookables.web.desktops.pages.guests import jump_host_instructions, rdp_response

blueprint = shared_blueprints.GUESTS_API


class DataDisk(Schema):
    gib = number(required=True)


class ConsoleChoice(Schema):
    guest_vnc_port = number(allow_none=True, load_default=None)


class SshKeys(Schema):
    keys = fields.List(fields.String(), required=True)


class RdpChoice(Schema):
    jump_host = fields.Boolean(load_default=False)


class JumpHost(Schema):
    """The lines that reach a desktop from anywhere, through the site's SSH jump host."""

    host = fields.String()
    port = fields.Integer()
    fingerprint = fields.String(allow_none=True)
    target = fields.String()
    ssh = fields.String()
    scp = fields.String()
    ssh_config = fields.String()
    rdp_forward = fields.String()


class Connection(Schema):
    address = fields.String(allow_none=True)
    ssh = fields.String(allow_none=True)
    user = fields.String()
    password = fields.String(allow_none=True)
    hook = fields.String()
    jump_host = fields.Nested(JumpHost, allow_none=True)


class Footprint(Schema):
    """What a person's desktops use in all, and their category's limits."""

    desktops = fields.Integer()
    memory_mib = fields.Integer()
    disk_gib = fields.Integer()
    max_desktops = fields.Integer()
    max_memory_gib = fields.Integer(allow_none=True)
    max_disk_gib = fields.Integer(allow_none=True)


@blueprint.post("/desktops/<name>/reset")
@blueprint.output(Desktop, 202)
def reset_desktop(name: str) -> desktop_status.Status:
    """Erase a desktop's system disk, and make it again from its template. Its data disk stays."""
    return desktop_status.status_of(resets.reset(actor(), desktops.get_named(actor(), name).id))


@blueprint.post("/desktops/<name>/data-disk")
@blueprint.input(DataDisk)
@blueprint.output(Desktop, 202)
def add_data_disk(name: str, json_data: Json) -> desktop_status.Status:
    """Give a desktop a data disk, from its next start"""
    desktop = desktops.get_named(actor(), name)
    guest_access.add_data_disk(actor(), desktop.id, json_data["gib"])
    return desktop_status.status_of(desktop)


@blueprint.put("/desktops/<name>/console")
@blueprint.input(ConsoleChoice)
@blueprint.output(Desktop)
def choose_console(name: str, json_data: Json) -> desktop_status.Status:
    """Show the guest's own VNC server in the console, or with null the emulated display"""
    desktop = desktops.get_named(actor(), name)
    guest_access.set_console(actor(), desktop.id, json_data["guest_vnc_port"])
    return desktop_status.status_of(desktop)


@blueprint.get("/desktops/<name>/connection")
@blueprint.output(Connection)
def get_connection(name: str) -> Json:
    """How to connect to a desktop. Only its owner gets the password and the jump host's lines."""
    desktop = desktops.get_named(actor(), name)
    direct = guest_access.connection_info(actor(), desktop)
    return vars(direct) | {"ssh": direct.ssh, "jump_host": jump_host_instructions(desktop)}


@blueprint.get("/desktops/<name>/desktop.rdp")
@blueprint.input(RdpChoice, location="query")
def get_rdp_file(name: str, query_data: Json) -> Response:
    """A file for Remote Desktop clients. With `jump_host`, it uses the `rdp_forward` line."""
    return rdp_response(desktops.get_named(actor(), name), via_jump_host=query_data["jump_host"])


@blueprint.get("/me/ssh-keys")
@blueprint.output(SshKeys)
def get_ssh_keys() -> Json:
    """Your SSH public keys"""
    return {"keys": actor().ssh_keys or []}


@blueprint.put("/me/ssh-keys")
@blueprint.input(SshKeys)
@blueprint.output(SshKeys)
def set_ssh_keys(json_data: Json) -> Json:
    """Replace your SSH public keys"""
    return {"keys": guest_access.set_keys(actor(), "\n".join(json_data["keys"]))}


@blueprint.get("/me/desktop-limits")
@blueprint.output(Footprint)
def get_footprint() -> Json:
    """What your desktops take, and your category's limits"""
    category = actor().category
    limits = {key: getattr(category, key) for key in desktop_limits.LIMITS}
    most = {"max_desktops": desktop_limits.most_desktops(category)}
    return vars(desktop_limits.usage_of(actor())) | limits | most
