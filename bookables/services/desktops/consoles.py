"""Decides who may open a desktop's console, and opens its VNC stream."""

import socket
from contextlib import closing

from bookables.db import stop_reading
from bookables.errors import Conflict, Forbidden
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.services.base import permissions
from bookables.services.desktops import console_viewers
from bookables.services.storage import host_specs
from hypervisor.connect import open_host
from hypervisor.errors import HostError


def may_open(actor: User, desktop: Desktop) -> bool:
    return actor.is_admin or actor.id == desktop.owner_id


def get_desktop(actor: User, desktop_id: int) -> Desktop:
    """Returns the desktop, if the actor is its owner or an admin."""
    desktop = permissions.get_desktop(actor, desktop_id)
    if not may_open(actor, desktop):
        raise Forbidden("Only its owner and admins can open a desktop's console.")
    return desktop


def get_screen(actor: User, desktop_id: int) -> Desktop:
    """Returns the desktop, if the actor is its owner, an admin, or its teacher during a class."""
    return console_viewers.in_class_of(actor, desktop_id) or get_desktop(actor, desktop_id)


def open_stream(actor: User, desktop_id: int, *, guest: bool = False) -> socket.socket:
    """Opens a VNC connection to the console, or with `guest`, to the guest's own VNC server.

    It waits for the node, so ordinary web requests must not call it.
    """
    desktop = get_screen(actor, desktop_id)
    config, uuid = host_specs.config_of(desktop.node), desktop.uuid
    port = desktop.guest_vnc_port
    stop_reading()
    try:
        with closing(open_host(config)) as host:
            return host.open_guest_vnc(uuid, port) if port and guest else host.open_console(uuid)
    except HostError as error:
        raise Conflict(str(error)) from error
