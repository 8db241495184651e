"""Saves and restores a desktop's system disk, with its UEFI variables and its TPM."""

from datetime import timedelta

from bookables import clock
from bookables.core import max_lengths
from bookables.core.i18n import N_, _
from bookables.core.messages import Message
from bookables.core.text import text_problem
from bookables.db import db, require_writing, writing
from bookables.errors import Conflict, NotFound, raise_if_invalid
from bookables.models.desktops import Desktop, Power
from bookables.models.disks import DiskOperation, OperationKind, RestorePoint
from bookables.models.people import User
from bookables.models.tasks import TaskKind
from bookables.models.templates import VIRTUAL_HARDWARE
from bookables.services.base import events, permissions, task_schedule
from bookables.services.base.site import get_site
from bookables.services.desktops import desktop_limits, desktops
from bookables.services.storage import disk_operations, image_copies, purging
from bookables.services.storage.storage_pools import DiskLocation
from hypervisor.volumes import VolumeKind

# A class's desktops count toward nobody's disk limit, so this is what bounds them.
MOST_POINTS = 5
_DESCRIBING_DISK = ("template", "version", "disk_gib", *VIRTUAL_HARDWARE)


def save(actor: User, desktop_id: int, name: str) -> DiskOperation:
    """Begins to copy a stopped desktop's system disk to a new restore point."""
    with writing():
        desktop = permissions.get_desktop(actor, desktop_id)
        raise_if_invalid({"name": text_problem(name, max_lengths.NAME)})
        disk_operations.require_at_rest(desktop)
        if len(purging.points_of(desktop)) >= MOST_POINTS:
            raise Conflict(
                _("A desktop keeps %(most)s restore points. Delete one first.", most=MOST_POINTS)
            )
        if desktop.course_id is None and not actor.is_admin:
            desktop_limits.check(desktop.owner, disk_gib=desktop.system_disk_gib)
        disk = disk_operations.copy_of(VolumeKind.SYSTEM, desktop.system_serial)
        return disk_operations.begin(actor, desktop, OperationKind.SAVE_POINT, [disk], name)


def finish_saving(operation: DiskOperation) -> None:
    require_writing()
    operation.point = _add(operation.desktop, operation.name, operation.disks[0]["to"])
    _log(operation, "desktop_event.point_saved")


def restore(actor: User, desktop_id: int, point_id: int) -> DiskOperation:
    """Begins to replace the system disk with a copy of the restore point, which is kept."""
    with writing():
        point = _get(actor, desktop_id, point_id)
        desktop = point.desktop
        # A reset that cannot finish, as in a full pool, must not stand in the way of undoing it.
        if desktop.power is Power.NOT_CREATED:
            disk_operations.require_none(desktop)
        else:
            disk_operations.require_at_rest(desktop)
        if image_copies.is_being_saved(desktop):
            raise Conflict(
                _(
                    "%(desktop)s is being saved as a template. Try again after that.",
                    desktop=desktop.name,
                )
            )
        disk = disk_operations.copy_of(VolumeKind.SYSTEM, point.system_serial)
        # This is settled now, so that what the page has said holds however long the copy takes.
        disk["keep_present"] = can_keep_present_disk(desktop, point)
        operation = disk_operations.begin(actor, desktop, OperationKind.RESTORE, [disk], point.name)
        operation.point = point
        return operation


def finish_restoring(operation: DiskOperation) -> None:
    """Gives the desktop the copy. Its old disk becomes a restore point, if there is room."""
    require_writing()
    desktop, point = operation.desktop, operation.point
    assert point is not None, "deleting the point ends the operation"
    restored = {key: getattr(point, key) for key in _DESCRIBING_DISK}
    restored["disk_gib"] = max(point.disk_gib, desktop.disk_gib)
    if operation.disks[0]["keep_present"]:
        keep_present_disk(desktop, N_("Before a restore"), sparing=point)
    else:
        present = (VolumeKind.SYSTEM, desktop.system_serial)
        disk_operations.erase_disks(desktop, DiskLocation.of(desktop), [present])
    events.assign(desktop, restored)
    desktop.system_serial, desktop.has_disk, desktop.wipe = operation.disks[0]["to"], True, False
    desktop.power = Power.NOT_CREATED
    task_schedule.request_desktop_action(desktop, TaskKind.CREATE_DESKTOP, keep_power_actions=True)
    if (session := desktops.session_of(desktop)) and session.is_open:
        task_schedule.schedule_start(session, start=False)
    _log(operation, "desktop_event.point_restored")


def delete(actor: User, desktop_id: int, point_id: int) -> None:
    with writing():
        point = _get(actor, desktop_id, point_id)
        desktop = point.desktop
        disk_operations.require_none(desktop)
        event = Message("desktop_event.point_deleted", desktop=desktop.name, point=point.name)
        purging.purge_point(point)
        events.log(actor, event, about=desktop.owner)


def can_keep_present_disk(desktop: Desktop, sparing: RestorePoint | None = None) -> bool:
    """Whether a reset or a restore would keep the system disk as an automatic restore point."""
    if not (desktop.has_disk and get_site().keep_deleted_days) or desktop.wipe:
        return False
    replaced = point_to_replace(desktop, sparing)
    if replaced is None and len(purging.points_of(desktop)) >= MOST_POINTS:
        return False
    more = desktop.system_disk_gib - (replaced.size_gib if replaced else 0)
    return desktop.course_id is not None or desktop_limits.has_room(desktop.owner, more)


def point_to_replace(desktop: Desktop, sparing: RestorePoint | None = None) -> RestorePoint | None:
    """Returns the oldest automatic point, if the desktop has as many points as it may have."""
    points = purging.points_of(desktop)
    automatic = (point for point in points if point.expires_at and point is not sparing)
    return next(automatic, None) if len(points) >= MOST_POINTS else None


def keep_present_disk(desktop: Desktop, name: str, sparing: RestorePoint | None = None) -> None:
    """Makes the system disk an automatic restore point. Nothing is copied.

    The caller has asked `can_keep_present_disk`, and must give the desktop a new serial number.
    """
    require_writing()
    if replaced := point_to_replace(desktop, sparing):
        purging.purge_point(replaced)
    point = _add(desktop, name, desktop.system_serial)
    point.expires_at = clock.now() + timedelta(days=get_site().keep_deleted_days)


def _add(desktop: Desktop, name: str, serial: int) -> RestorePoint:
    disk = {key: getattr(desktop, key) for key in _DESCRIBING_DISK}
    point = RestorePoint(
        desktop=desktop, name=name, system_serial=serial, created_at=clock.now(), **disk
    )
    db.session.add(point)
    db.session.flush()
    return point


def _get(actor: User, desktop_id: int, point_id: int) -> RestorePoint:
    desktop, point = (
        permissions.get_desktop(actor, desktop_id),
        db.session.get(RestorePoint, point_id),
    )
    if point is None or point.desktop is not desktop:
        raise NotFound(_("The desktop has no such restore point."))
    return point


def _log(operation: DiskOperation, key: str) -> None:
    desktop, actor = operation.desktop, db.session.get_one(User, operation.made_by_id)
    events.log(actor, Message(key, desktop=desktop.name, point=operation.name), about=desktop.owner)
