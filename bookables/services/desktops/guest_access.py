"""Access to a desktop's guest: connection details, SSH keys, the data disk and messages."""

from dataclasses import dataclass

from sqlalchemy import select

from bookables.core.guests import account_name, parse_ssh_keys
from bookables.core.i18n import _
from bookables.core.messages import Message
from bookables.core.text import number_problem
from bookables.db import fetch_all, require_writing, writing
from bookables.errors import Conflict, Invalid, raise_if_invalid
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.models.tasks import TaskKind
from bookables.models.templates import GuestSystem
from bookables.services.base import events, permissions, task_schedule
from bookables.services.desktops import desktop_limits
from bookables.services.storage import disk_operations, host_specs, storage_pools, templates
from hypervisor.model import GUEST_VNC_PORTS, LINUX_HOOK, WINDOWS_HOOK

RDP_PORT = 3389


@dataclass(frozen=True)
class ConnectionInfo:
    """What a person needs in order to connect to a desktop's guest."""

    address: str | None
    user: str
    # The password is given only to the owner, and only where a seed disk sets it.
    password: str | None
    # The path of the script in the guest that is run before a shutdown.
    hook: str

    @property
    def ssh(self) -> str | None:
        return f"ssh {self.user}@{self.address}" if self.address else None

    def rdp(self) -> str:
        """Returns the contents of a Remote Desktop connection file."""
        if self.address is None:
            raise Conflict(_("The desktop has no address just now."))
        return rdp_file(self.address, RDP_PORT, self.user)


def rdp_file(address: str, port: int, user: str) -> str:
    host = f"[{address}]" if ":" in address else address
    lines = (
        f"full address:s:{host}:{port}",
        f"username:s:{user}",
        "prompt for credentials:i:1",
        "screen mode id:i:2",
        "dynamic resolution:i:1",
        "redirectclipboard:i:1",
    )
    return "".join(f"{line}\r\n" for line in lines)


def connection_info(actor: User, desktop: Desktop) -> ConnectionInfo:
    system = desktop.template.system if desktop.template else None
    user, password = account_name(desktop.owner.username), None
    if system is GuestSystem.LINUX:
        password = desktop.guest_password
    elif system is GuestSystem.WINDOWS and (login := host_specs.login_of(desktop)):
        user, password = login.user, login.password
    return ConnectionInfo(
        address=None if desktop.power.is_off else desktop.address,
        user=user,
        password=password if actor.id == desktop.owner_id else None,
        hook=WINDOWS_HOOK if system is GuestSystem.WINDOWS else LINUX_HOOK,
    )


def set_keys(actor: User, text: str) -> list[str]:
    """Replaces the actor's SSH keys, and has their Linux desktops updated. Returns the keys."""
    try:
        keys = parse_ssh_keys(text)
    except ValueError as error:
        raise Invalid({"keys": str(error)}) from None
    with writing():
        if keys != (actor.ssh_keys or []):
            actor.ssh_keys = keys
            owned = select(Desktop).filter_by(owner_id=actor.id, deleted_at=None)
            for desktop in fetch_all(owned):
                if desktop.template and desktop.template.has_login:
                    task_schedule.request_desktop_action(desktop, TaskKind.RESIZE_DESKTOP)
            events.log(actor, Message("people_event.ssh_keys_changed"), about=actor)
    return keys


def add_data_disk(actor: User, desktop_id: int, gib: int) -> None:
    with writing():
        desktop = permissions.get_desktop(actor, desktop_id)
        raise_if_invalid({"data_gib": number_problem(gib, *templates.DISK_GIB)})
        if desktop.template is None:
            raise Conflict(_("An adopted domain gets its disks in libvirt."))
        disk_operations.require_none(desktop)
        if desktop.data_gib:
            raise Conflict(_("This desktop has a data disk already."))
        if not actor.is_admin:
            desktop_limits.check(desktop.owner, disk_gib=gib)
        desktop.data_gib = gib
        task_schedule.request_desktop_action(desktop, TaskKind.RESIZE_DESKTOP)
        events.log(
            actor,
            Message("desktop_event.data_disk_added", desktop=desktop.name, gib=gib),
            about=desktop.owner,
        )


def set_console(actor: User, desktop_id: int, port: int | None) -> None:
    """Makes the console show the guest's own VNC server at this port, or with None, the screen."""
    with writing():
        desktop = permissions.get_desktop(actor, desktop_id)
        if port is not None and port not in GUEST_VNC_PORTS:
            first, last = GUEST_VNC_PORTS[0], GUEST_VNC_PORTS[-1]
            raise Invalid(
                {
                    "guest_vnc_port": _(
                        "Choose a port from %(first)s to %(last)s.", first=first, last=last
                    )
                }
            )
        if changes := events.assign(desktop, {"guest_vnc_port": port}):
            events.log(
                actor,
                Message("desktop_event.changed", desktop=desktop.name),
                changes=changes,
                about=desktop.owner,
            )


def send_guest_message(booking: Booking, text: str) -> None:
    """Schedules a message to be shown inside the guest, if it is running and has a guest agent."""
    require_writing()
    desktop = booking.desktop
    if desktop.has_agent and not desktop.power.is_off:
        task = task_schedule.add_task(booking, TaskKind.TELL_GUEST)
        task.note, task.node_id = text, desktop.node_id
        storage_pools.schedule_now(task)
