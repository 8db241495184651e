"""Moves stopped desktops' disks to another node or pool, with their restore points."""

from collections.abc import Sequence

from sqlalchemy import Select, func, select

from bookables.core.i18n import N_, _
from bookables.core.messages import Message
from bookables.core.text import MAX_INTEGER
from bookables.db import db, fetch_all, writing
from bookables.errors import Conflict, Invalid
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop
from bookables.models.disks import DiskOperation, OperationKind, RestorePoint
from bookables.models.hardware import Node
from bookables.models.people import User
from bookables.services.base import events, permissions
from bookables.services.bookings.impact import ImpactKind
from bookables.services.changes.site_changes import SiteChange, site_change
from bookables.services.desktops import desktops, node_moves
from bookables.services.hardware import catalog
from bookables.services.storage import disk_operations, image_copies, purging, storage_pools
from bookables.services.storage.storage_pools import DiskLocation
from hypervisor.volumes import VolumeKind, new_serial

_CAUSE = Message("cause.disks_moved")


def _local_to(node: Node) -> Select[Desktop]:
    """Selects the node's desktops that cannot run anywhere else until their disks are moved."""
    ours = select(Desktop).filter_by(node_id=node.id, deleted_at=None)
    return ours.where(Desktop.template_id.is_not(None), ~Desktop.pool.has(shared=True))


def count_local(node: Node) -> int:
    return db.session.scalar(_local_to(node).with_only_columns(func.count(Desktop.id))) or 0


def listed_for(node: Node, only: int | None) -> Select[Desktop]:
    """Selects the desktops to offer for a move: the one that is named, or the node's local ones."""
    named = select(Desktop).filter_by(id=min(abs(only or 0), MAX_INTEGER), deleted_at=None)
    return (named if only else _local_to(node)).order_by(Desktop.name)


def destinations() -> list[DiskLocation]:
    """Returns where disks can go. A shared pool is reached through a node that takes desktops."""
    found: list[DiskLocation] = []
    for node in catalog.all_nodes(cards=False):
        if not (node.error or node.drained):
            found += [p for p in storage_pools.locations_on(node) if not any(map(p.same_as, found))]
    return sorted(found, key=lambda location: not location.is_shared)


def obstacle(desktop: Desktop) -> str | None:
    """Says why the desktop cannot be moved now, or returns None if it can."""
    try:
        disk_operations.require_at_rest(desktop)
    except Conflict as conflict:
        return str(conflict)
    if desktops.session_of(desktop):
        return _("It has a booking just now.")
    return _("It is being saved as a template.") if image_copies.is_being_saved(desktop) else None


def preview(actor: User, desktop_ids: Sequence[int], target: DiskLocation) -> SiteChange:
    """Returns what the moves would do to the desktops' bookings, if they were finished now."""
    permissions.require_admin(actor)
    with site_change(actor, _CAUSE, dry_run=True) as change:
        for desktop in _checked(actor, desktop_ids, target):
            desktop.node, desktop.pool = target.node, target.pool
    return change


def begin(actor: User, desktop_ids: Sequence[int], target: DiskLocation) -> list[DiskOperation]:
    permissions.require_admin(actor)
    with writing():
        return [_begin(actor, each, target) for each in _checked(actor, desktop_ids, target)]


def system_disks(desktop: Desktop) -> list[Desktop | RestorePoint]:
    return [desktop, *purging.points_of(desktop)]


def finish(operation: DiskOperation) -> None:
    """Makes the copies the desktop's disks, has the old ones erased, and reseats its bookings.

    Raises `Conflict` if that would displace a booking of which the admin's preview knew nothing.
    """
    with site_change(None, _CAUSE) as change:
        desktop, source, target = operation.desktop, DiskLocation.of(operation.desktop), operation
        new = {(disk["kind"], disk["from"]): disk["to"] for disk in operation.disks}
        for disk in system_disks(desktop):
            disk.system_serial = new[VolumeKind.SYSTEM, disk.system_serial]
        # A data disk that is added later must not meet a name that is about to be erased.
        data = new.get((VolumeKind.DATA, desktop.data_serial))
        desktop.data_serial = data or new_serial()
        disk_operations.erase_disks(desktop, source, new)
        for download in purging.downloads_of(desktop):
            purging.purge_download(download)
        if source.node.uri != target.node.uri:
            node_moves.undefine_soon(desktop)
        desktop.pool = target.pool
        node_moves.assign_to_node(desktop, target.node)
        moved = Message(
            "desktop_event.disks_moved",
            desktop=desktop.name,
            old_place=source.label,
            place=DiskLocation.of(operation).label,
            checksum=operation.checksum,
        )
        events.log(None, moved, about=desktop.owner)
    displaced = [e.booking_id for e in change.effects if e.outcome is ImpactKind.DISPLACED]
    newer = select(Booking.id).where(Booking.created_at > operation.created_at)
    if fetch_all(newer.where(Booking.id.in_(displaced))):
        raise Conflict(N_("A booking that was made meanwhile would have had no seat there."))


def _checked(actor: User, desktop_ids: Sequence[int], target: DiskLocation) -> list[Desktop]:
    if not desktop_ids:
        raise Invalid({"desktops": _("Choose a desktop.")})
    if target.node.error or (target.node.drained and not target.is_shared):
        raise Invalid(
            {"node": _("%(node)s is drained, or is not answering.", node=target.node.name)}
        )
    found = [permissions.get_desktop(actor, key) for key in dict.fromkeys(desktop_ids)]
    for desktop in found:
        if DiskLocation.of(desktop).same_as(target):
            raise Conflict(_("The disks of %(desktop)s are there already.", desktop=desktop.name))
        if problem := obstacle(desktop):
            raise Conflict(
                _("%(desktop)s cannot move now. %(problem)s", desktop=desktop.name, problem=problem)
            )
    return found


def _begin(actor: User, desktop: Desktop, target: DiskLocation) -> DiskOperation:
    copies = []
    for disk in system_disks(desktop):
        copies.append(disk_operations.copy_of(VolumeKind.SYSTEM, disk.system_serial))
        if disk.version:
            image_copies.ensure(disk.version, target)
    if desktop.data_gib:
        copies.append(disk_operations.copy_of(VolumeKind.DATA, desktop.data_serial))
    return disk_operations.begin(actor, desktop, OperationKind.MOVE, copies, target=target)
