"""Prepares a copy of a desktop's disk as one qcow2 file, which its owner then downloads."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import timedelta

from bookables import clock
from bookables.core.guests import host_name
from bookables.core.i18n import _
from bookables.core.messages import Message
from bookables.db import require_writing, writing
from bookables.errors import Conflict, Forbidden, NotFound, Unreachable
from bookables.models.desktops import Desktop
from bookables.models.disks import DiskOperation, OperationKind
from bookables.models.people import User
from bookables.services.base import events, permissions
from bookables.services.desktops import consoles, desktops
from bookables.services.storage import disk_operations, host_specs, purging
from bookables.services.storage.storage_pools import DiskLocation
from hypervisor.connect import open_host
from hypervisor.errors import HostError
from hypervisor.model import BaseImage, HostConfig
from hypervisor.volumes import VolumeKind

DISKS = ("system", "data")
KEPT_FOR = timedelta(days=1)
# The node's qemu-img cannot be interrupted, and a desktop cannot start while it reads the disk.
CLEAR_BEFORE_BOOKING = timedelta(minutes=15)


@dataclass(frozen=True)
class Download:
    """A prepared file. It holds no rows, so any thread can use it."""

    name: str
    size: int
    host: HostConfig
    volume: BaseImage

    @contextmanager
    def opened(self) -> Iterator[Callable[[int, int], bytes]]:
        """Yields a function that reads a length from an offset. It waits for the node."""
        with _as_unreachable():
            host = open_host(self.host)

        def read(offset: int, length: int) -> bytes:
            with _as_unreachable():
                return host.images.read(self.volume, offset, length)

        with closing(host):
            yield read


@contextmanager
def _as_unreachable() -> Iterator[None]:
    try:
        yield
    except HostError as error:
        raise Unreachable(
            _("The disk cannot be read from its node. %(error)s", error=error)
        ) from error


def prepare(actor: User, desktop_id: int, disk: str) -> DiskOperation:
    """Begins to copy one of `DISKS` to a file that needs no template, in place of any earlier."""
    with writing():
        desktop = _get_desktop(actor, desktop_id)
        disk_operations.require_at_rest(desktop)
        if disk == "data" and not desktop.data_gib:
            raise Conflict(_("This desktop has no data disk."))
        now = clock.now()
        if any(
            now < b.starts_at < now + CLEAR_BEFORE_BOOKING for b in desktops.open_bookings(desktop)
        ):
            raise Conflict(
                _("Its booking is about to start, and must not wait. Try again after it.")
            )
        for earlier in purging.downloads_of(desktop):
            if earlier.name == disk:
                purging.purge_download(earlier)
        source = (
            (VolumeKind.DATA, desktop.data_serial)
            if disk == "data"
            else (VolumeKind.SYSTEM, desktop.system_serial)
        )
        event = Message("desktop_event.disk_exported", desktop=desktop.name)
        events.log(actor, event, about=desktop.owner)
        copy = disk_operations.copy_of(*source)
        return disk_operations.begin(actor, desktop, OperationKind.EXPORT, [copy], disk)


def finish_preparing(operation: DiskOperation) -> None:
    require_writing()
    desktop = operation.desktop
    operation.expires_at = clock.now() + KEPT_FOR
    notice = Message("desktop.download_ready", desktop=desktop.name, until=operation.expires_at)
    events.notify(operation.made_by_id, "changed", notice, path=f"/desktops/{desktop.id}/disks")


def get_download(actor: User, desktop_id: int, disk: str) -> Download:
    desktop = _get_desktop(actor, desktop_id)
    export = next((each for each in purging.downloads_of(desktop) if each.name == disk), None)
    if export is None:
        raise NotFound(_("No download of that disk is ready. Prepare one on the desktop's page."))
    serial, location = export.disks[0]["to"], DiskLocation.of(export)
    return Download(
        name=f"{host_name(desktop.name)}-{disk}.qcow2",
        size=export.size or 0,
        host=host_specs.config_of(
            desktop.node if location.is_reached_from(desktop.node) else location.node
        ),
        volume=disk_operations.volume_of(desktop, location, VolumeKind.EXPORT, serial),
    )


def _get_desktop(actor: User, desktop_id: int) -> Desktop:
    desktop = permissions.get_desktop(actor, desktop_id)
    if not consoles.may_open(actor, desktop):
        raise Forbidden(_("Only its owner and admins can download a desktop's disk."))
    return desktop
