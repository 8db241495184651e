"""Reads and writes the files that stand in for a simulated desktop's disks."""

from urllib.parse import quote, unquote

from bookables.services.desktops import desktops
from bookables.services.storage import disk_operations
from bookables.services.storage.storage_pools import DiskLocation
from hypervisor.volumes import VolumeKind
from tests.support.guests import until


def ok(answer):
    assert answer[0] < 300, answer
    return answer[1]


def pools_folder(site):
    return site.host_config().state_dir / "simulated" / "pools"


def disk_file(site, name="d1", kind=VolumeKind.SYSTEM):
    """The file of the disk that the desktop has now."""
    with site.app.app_context():
        desktop = desktops.find_named(name)
        serial = desktop.data_serial if kind is VolumeKind.DATA else desktop.system_serial
        volume = disk_operations.volume_of(desktop, DiskLocation.of(desktop), kind, serial)
    return pools_folder(site) / f"{quote(volume.pool, safe='')}.pool" / f"{volume.volume}.volume"


def files_of(site, uuid):
    """The contents of every volume of the desktop, each after the name of its pool."""
    found = pools_folder(site).glob(f"*/*{uuid}*")
    return sorted((unquote(path.parent.stem), path.read_bytes()) for path in found)


def points(site, name="d1"):
    return ok(site.api("root", "GET", f"/desktops/{name}/restore-points"))["items"]


def operation(site, name="d1"):
    return ok(site.api("root", "GET", f"/desktops/{name}/disk-operations"))["items"][0]


def finished(site, name="d1"):
    """Works until the desktop's latest disk operation is over, and returns it."""
    return until(site, lambda: (op := operation(site, name))["state"] != "running" and op, step=10)
