"""Begins and ends the operations that copy a desktop's disks, and erases what they leave over.

The step in `scheduler/steps/disk_copying.py` does the copying.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import bindparam, select
from sqlalchemy.orm import joinedload

from bookables import clock
from bookables.core.i18n import ENGLISH, N_, _, in_language, translate
from bookables.core.messages import Message
from bookables.db import db, fetch_all, fetch_one, require_writing, writing
from bookables.errors import Conflict, Forbidden
from bookables.models.desktops import Desktop, Power
from bookables.models.disks import DiskOperation, OperationKind, OperationState
from bookables.models.people import User
from bookables.models.tasks import Task, TaskKind
from bookables.services.base import events, permissions, task_schedule
from bookables.services.base.site import get_site
from bookables.services.storage import storage_pools
from bookables.services.storage.storage_pools import DiskLocation
from hypervisor.model import BaseImage
from hypervisor.volumes import SYSTEM_KINDS, VolumeKind, new_serial, volume_name

# Only admins begin these, and they may begin hundreds at once.
ADMIN_KINDS = (OperationKind.MOVE, OperationKind.IMPORT)
_RUNNING = select(DiskOperation).filter_by(desktop_id=bindparam("id"), state=OperationState.RUNNING)


def running(desktop: Desktop) -> DiskOperation | None:
    return fetch_one(_RUNNING, id=desktop.id)


def running_by_desktop(desktop_ids: Sequence[int]) -> dict[int, DiskOperation]:
    query = select(DiskOperation).filter_by(state=OperationState.RUNNING)
    query = query.where(DiskOperation.desktop_id.in_(desktop_ids))
    related = (DiskOperation.point, DiskOperation.node, DiskOperation.pool)
    found = fetch_all(query.options(*map(joinedload, related))) if desktop_ids else ()
    return {operation.desktop_id: operation for operation in found}


def history(desktop: Desktop) -> Sequence[DiskOperation]:
    """Returns the desktop's latest operations, newest first."""
    query = select(DiskOperation).filter_by(desktop_id=desktop.id)
    return fetch_all(query.order_by(DiskOperation.id.desc()).limit(20))


def latest_moves(desktop_ids: Sequence[int]) -> dict[int, DiskOperation]:
    query = select(DiskOperation).filter_by(kind=OperationKind.MOVE).order_by(DiskOperation.id)
    found = fetch_all(query.where(DiskOperation.desktop_id.in_(desktop_ids)))
    return {operation.desktop_id: operation for operation in found}


def latest_imports() -> Sequence[DiskOperation]:
    query = select(DiskOperation).filter_by(kind=OperationKind.IMPORT)
    query = query.options(joinedload(DiskOperation.desktop).joinedload(Desktop.owner))
    return fetch_all(query.order_by(DiskOperation.id.desc()).limit(2000))


def activity(operation: DiskOperation) -> str:
    """Says what the operation does, as the start of a sentence."""
    match operation.kind:
        case OperationKind.SAVE_POINT:
            return _("Saving the restore point “%(point)s”", point=operation.name)
        case OperationKind.RESTORE:
            return _("Restoring “%(point)s”", point=point_name(operation))
        case OperationKind.MOVE:
            return _("Moving its disks to %(place)s", place=DiskLocation.of(operation).label)
        case OperationKind.EXPORT if operation.name == "data":
            return _("Preparing the download of its data disk")
        case OperationKind.EXPORT:
            return _("Preparing the download of its system disk")
        case OperationKind.IMPORT:
            return _("Copying its disk from %(volume)s", volume=operation.name)


def point_name(operation: DiskOperation) -> str:
    return operation.point.label if operation.point else operation.name


def translate_note(operation: DiskOperation, note: str) -> str:
    """Translates a stored note of the operation's progress, which begins with its activity."""
    with in_language(ENGLISH):
        start = activity(operation)
    if not note.startswith(start):
        return translate(note)
    stop, space, rest = note.removeprefix(start).partition(" ")
    return activity(operation) + stop + space + translate(rest)


def translate_error(operation: DiskOperation) -> str | None:
    """Translates the error that `abandon` stored. A cause that a node gave stays in English."""
    with in_language(ENGLISH):
        start, end = _around_cause(operation)
    error = operation.error
    if not (error and error.startswith(start) and error.endswith(end)):
        return error
    cause = error.removeprefix(start).removesuffix(end)
    return translate(cause).join(_around_cause(operation))


def _around_cause(operation: DiskOperation) -> tuple[str, str]:
    """Returns what an unfinished operation's error says before its cause, and after it."""
    if operation.kind is OperationKind.IMPORT:
        kept = _("%(volume)s is unchanged.", volume=operation.name)
    else:
        place = DiskLocation.of(operation.desktop).label
        kept = _("The desktop keeps its disks in %(place)s, unchanged.", place=place)
    return _("%(activity)s did not finish.", activity=activity(operation)) + " ", " " + kept


def require_none(desktop: Desktop) -> None:
    if operation := running(desktop):
        raise Conflict(
            _(
                "%(desktop)s is busy. %(activity)s. Try again after that.",
                desktop=desktop.name,
                activity=activity(operation),
            )
        )


def require_at_rest(desktop: Desktop) -> None:
    """Raises `Conflict` unless the desktop has disks of ours, which nothing is about to change."""
    if desktop.template is None:
        raise Conflict(_("The disks of an adopted domain are managed in libvirt."))
    require_none(desktop)
    if desktop.node.deleted_at:
        raise Conflict(_("The node of %(desktop)s has been removed.", desktop=desktop.name))
    if desktop.power is Power.NOT_CREATED:
        raise Conflict(
            _("%(desktop)s is still being created. Try again after that.", desktop=desktop.name)
        )
    if not desktop.power.is_off or task_schedule.is_starting(desktop):
        raise Conflict(_("Shut the desktop down first, so that its disk is at rest."))


def copy_of(kind: VolumeKind, serial: int) -> dict[str, Any]:
    """Returns an entry for `DiskOperation.disks`, which copies this disk to a new serial number."""
    return {"kind": kind.value, "from": serial, "to": new_serial()}


def begin(
    actor: User,
    desktop: Desktop,
    kind: OperationKind,
    disks: list[dict[str, Any]],
    name: str = "",
    target: DiskLocation | None = None,
) -> DiskOperation:
    require_writing()
    target = target or DiskLocation.of(desktop)
    operation = DiskOperation(
        desktop=desktop,
        kind=kind,
        state=OperationState.RUNNING,
        name=name,
        node=target.node,
        pool=target.pool,
        disks=disks,
        made_by_id=actor.id,
        created_at=clock.now(),
    )
    db.session.add(operation)
    desktop.error = None
    storage_pools.schedule_now(Task(kind=TaskKind.COPY_DISKS, desktop=desktop, node=desktop.node))
    db.session.flush()
    return operation


def cancel(actor: User, desktop_id: int) -> None:
    """Stops the desktop's operation, if it has one."""
    with writing():
        operation = running(permissions.get_desktop(actor, desktop_id))
        if operation and operation.kind is OperationKind.IMPORT:
            raise Conflict(_("It has no other disk. To stop the copy, delete the desktop."))
        if operation and operation.kind in ADMIN_KINDS and not actor.is_admin:
            raise Forbidden(_("Only an admin can stop a move."))
        if operation:
            abandon(operation, f"{actor.display_name} stopped it.", actor=actor)


def make_way(desktop: Desktop, *, at_booked_time: bool) -> str | None:
    """Prepares for the desktop's start. Returns what the start must wait for, if anything.

    No operation delays a booked time. Someone who presses a button waits for their own operation,
    but not for an admin's move, which may be far back in a long line.
    """
    require_writing()
    with db.session.no_autoflush:
        operation = running(desktop)
    if operation is None:
        return None
    yields = at_booked_time or operation.kind is OperationKind.MOVE
    if operation.kind is OperationKind.IMPORT or not yields:
        return f"{activity(operation)}: {operation.percent}%."
    abandon(operation, N_("The desktop had to start."))
    return None


def abandon(
    operation: DiskOperation, cause: str, *, failed: bool = False, actor: User | None = None
) -> str:
    """Ends an unfinished operation, erases what it wrote, and says which disks the desktop has."""
    require_writing()
    desktop = operation.desktop
    operation.state = OperationState.FAILED if failed else OperationState.CANCELLED
    with in_language(ENGLISH):
        operation.error = cause.join(_around_cause(operation))
    if not failed:
        copying = (Task.desktop_id == desktop.id, Task.kind == TaskKind.COPY_DISKS)
        task_schedule.skip(task_schedule.pending_tasks(*copying), cause)
    erase_new_volumes(operation)
    task_schedule.recheck_desktop(desktop.id)
    if actor is None or actor.id != operation.made_by_id:
        notice = Message("desktop.disk_unchanged", desktop=desktop.name, cause=operation.error)
        events.notify(operation.made_by_id, "storage", notice, path=f"/desktops/{desktop.id}")
    return operation.error


def volume_of(desktop: Desktop, location: DiskLocation, kind: VolumeKind, serial: int) -> BaseImage:
    name = volume_name(get_site().key, desktop.uuid, kind, serial)
    return BaseImage(location.pool_name(desktop.template), name)


def erase_new_volumes(operation: DiskOperation) -> None:
    is_export = operation.kind is OperationKind.EXPORT
    disks = [(VolumeKind.EXPORT if is_export else d["kind"], d["to"]) for d in operation.disks]
    erase_disks(operation.desktop, DiskLocation.of(operation), disks)


def erase_disks(desktop: Desktop, location: DiskLocation, disks: Iterable[tuple[str, int]]) -> None:
    """Has a worker erase these disks, each given as a kind of volume and a serial number."""
    require_writing()
    volumes = [
        volume_of(desktop, location, each, serial)
        for kind, serial in disks
        for each in (SYSTEM_KINDS if kind == VolumeKind.SYSTEM else [VolumeKind(kind)])
    ]
    # The desktop's tasks run one at a time, so this one cannot overtake a copy that is being made.
    node = desktop.node if location.is_reached_from(desktop.node) else location.node
    names = [[volume.pool, volume.volume] for volume in volumes]
    storage_pools.schedule_now(
        Task(kind=TaskKind.ERASE_VOLUMES, desktop=desktop, node=node, volumes=names)
    )
