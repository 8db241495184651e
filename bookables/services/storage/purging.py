"""Erases deleted desktops, restore points and downloads for good."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import select, update

from bookables import clock
from bookables.core.messages import Message
from bookables.db import db, fetch_all, require_writing, writing
from bookables.models.desktops import Desktop
from bookables.models.disks import DiskOperation, OperationKind, RestorePoint
from bookables.models.set_aside import Duty
from bookables.models.site import Site
from bookables.models.tasks import TaskKind
from bookables.services.base import events, isolation, task_schedule
from bookables.services.storage import disk_operations, image_copies
from bookables.services.storage.storage_pools import DiskLocation
from hypervisor.volumes import VolumeKind


def points_of(desktop: Desktop) -> Sequence[RestorePoint]:
    """Returns the desktop's restore points, oldest first."""
    return fetch_all(
        select(RestorePoint).filter_by(desktop_id=desktop.id).order_by(RestorePoint.id)
    )


def downloads_of(desktop: Desktop) -> Sequence[DiskOperation]:
    """Returns the finished exports whose files still exist."""
    query = select(DiskOperation).filter_by(desktop_id=desktop.id)
    return fetch_all(query.where(DiskOperation.expires_at.is_not(None)).order_by(DiskOperation.id))


def purge_desktop(desktop: Desktop) -> None:
    """Has every volume of a deleted desktop erased. From here on it cannot be brought back."""
    require_writing()
    desktop.kept_until = None
    for point in points_of(desktop):
        db.session.delete(point)
    for download in downloads_of(desktop):
        download.expires_at = None
    task_schedule.request_desktop_action(desktop, TaskKind.DELETE_DESKTOP)


def purge_point(point: RestorePoint) -> None:
    require_writing()
    desktop, operation = point.desktop, disk_operations.running(point.desktop)
    if operation and (operation.point is point or operation.kind is OperationKind.MOVE):
        disk_operations.abandon(operation, f"The restore point “{point.name}” was deleted.")
    disk = (VolumeKind.SYSTEM, point.system_serial)
    disk_operations.erase_disks(desktop, DiskLocation.of(desktop), [disk])
    db.session.delete(point)
    db.session.flush()


def purge_download(export: DiskOperation) -> None:
    require_writing()
    export.expires_at = None
    disk_operations.erase_new_volumes(export)


def postpone_all() -> None:
    """Keeps every deleted desktop for the full time again, after a backup has been restored.

    One that was brought back after the backup would otherwise be erased before anyone noticed.
    """
    require_writing()
    until = clock.now() + timedelta(days=fetch_all(select(Site.keep_deleted_days))[0])
    db.session.execute(update(Desktop).where(Desktop.kept_until < until).values(kept_until=until))


def purge_expired() -> None:
    """Purges all that has been kept for its time. The scheduler calls this every minute."""
    now = clock.now()
    desktop_ids = {
        *fetch_all(select(Desktop.id).where(Desktop.kept_until <= now)),
        *fetch_all(select(RestorePoint.desktop_id).where(RestorePoint.expires_at <= now)),
        *fetch_all(select(DiskOperation.desktop_id).where(DiskOperation.expires_at <= now)),
    }
    isolation.for_each(Duty.ERASE_DELETED, sorted(desktop_ids), _purge_expired_of)
    image_copies.delete_unused()


def _purge_expired_of(desktop_id: int) -> None:
    with writing():
        desktop, now = db.session.get_one(Desktop, desktop_id), clock.now()
        expired = desktop.kept_until and desktop.kept_until <= now
        if expired and task_schedule.pending_undefine(desktop) and not desktop.released:
            # Its node has not answered since the deletion, so nobody could have brought it back.
            desktop.kept_until = now + timedelta(days=1)
        elif expired:
            purge_desktop(desktop)
            purged = Message("desktop_event.purged", desktop=desktop.name)
            events.log(None, purged, about=desktop.owner)
        if disk_operations.running(desktop):
            return
        for point in points_of(desktop):
            if point.expires_at and point.expires_at <= now:
                purge_point(point)
        for export in downloads_of(desktop):
            if export.expires_at and export.expires_at <= now:
                purge_download(export)
