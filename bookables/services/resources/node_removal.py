"""Removes a node from the site. Its row and its cards' rows stay, because history refers to them.

Nothing on the node is erased. For a short while, workers still connect to it, but only to finish
ending its sessions and moving its desktops away.
"""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete, select

from bookables import clock
from bookables.core.i18n import N_, _
from bookables.core.lifecycle import BookingState, EndReason
from bookables.core.messages import Message
from bookables.db import db, fetch_all, require_writing
from bookables.errors import Conflict
from bookables.models.desktops import Desktop, Power
from bookables.models.devices import LIVE_STATES, DeviceState, GpuDevice
from bookables.models.hardware import Card, ForeignDomain, Node
from bookables.models.isos import Iso
from bookables.models.people import User
from bookables.models.tasks import Task, TaskKind
from bookables.models.templates import ImageCopy, ImageState
from bookables.services.base import events, task_schedule
from bookables.services.bookings import transitions
from bookables.services.changes.site_changes import SiteChange, site_change
from bookables.services.desktops import desktops, node_moves
from bookables.services.hardware import catalog
from bookables.services.resources import node_disks, resources
from bookables.services.storage import disk_operations, image_copies, isos

# After this long, the node's address may belong to another computer, so it is never used again.
CLEANUP_TIME = timedelta(hours=1)
_CLEANUP_KINDS = (
    *(TaskKind.FORCE_OFF, TaskKind.POWER_OFF, TaskKind.STOP, TaskKind.DETACH, TaskKind.RELEASE),
    *(TaskKind.SWEEP, TaskKind.DELETE_DESKTOP, TaskKind.LEAVE_NODE, TaskKind.DELETE_IMAGE),
    *(TaskKind.UNDEFINE_DESKTOP, TaskKind.ERASE_VOLUMES, TaskKind.END_CPU_SESSION),
    TaskKind.SELF_TEST,
)
_CAUSE = Message("cause.node_removed")
_SKIPPED = N_("Its node was removed.")


def remove(actor: User, node_id: int) -> Node:
    """Removes the node, which ends its sessions, and moves or displaces its bookings."""
    with site_change(actor, _CAUSE) as change:
        node = catalog.get_node(actor, node_id)
        other = node_disks.other_node_at_same_uri(node)
        if other is None and node_moves.desktops_stuck_on(node):
            raise Conflict(
                _(
                    "%(node)s is not answering, and may still be running desktops from shared "
                    "storage. First confirm under Storage that it is off.",
                    node=node.name,
                )
            )
        node.deleted_at = clock.now()
        if other:
            _note(change, "node.desktops_stay_at_uri", node_disks.desktops_on(node), other)
            node_disks.hand_over(node, other)
        else:
            _move_or_leave_desktops(change, node)
            _move_or_leave_deleted_desktops(change, node)
            _note_lost_images(change, node)
        node_disks.leave_pools(node, other)
        for card in node.cards:
            resources.end_sessions(actor, card, _CAUSE, EndReason.CARD_CHANGED)
            card.removed, card.pool, card.former_pool, card.queued_at = True, None, None, None
            for row in card.profiles:
                row.enabled = False
        change.check_cards(card.id for card in node.cards)
        own_tasks = (Task.node_id == node.id, Task.booking_id.is_(None))
        _drop(task_schedule.pending_tasks(*own_tasks, Task.kind.not_in(_CLEANUP_KINDS)))
        if node.agent:
            change.notes.append(Message("node.agent_revoked"))
            db.session.delete(node.agent)
        db.session.execute(delete(ForeignDomain).filter_by(node_id=node.id))
        events.log(actor, Message("hardware_event.node_removed", node=node.name, uri=node.uri))
        node.fleet_id = node.error = node.cards_error = node.cordon = node.polled_at = None
        task_schedule.wake_after_commit()
        return node


def drop_if_not_allowed(task: Task) -> bool:
    """Drops a task that may not run because its node has been removed. Returns whether it did."""
    node = task.node
    if node is None or node.deleted_at is None:
        return False
    if task.kind not in _CLEANUP_KINDS:
        _drop([task])
    elif clock.now() > node.deleted_at + CLEANUP_TIME:
        give_up_cleanup(node)
    else:
        return False
    return True


def give_up_cleanup(node: Node) -> None:
    """Stops cleaning up a removed node, and tells the admins what may be left on it."""
    require_writing()
    tasks = task_schedule.pending_tasks(Task.node_id == node.id)
    if left := [task for task in tasks if task.kind in _CLEANUP_KINDS]:
        names = {task.desktop.name for task in left if task.desktop}
        names |= {task.copy.volume for task in left if task.copy}
        names |= {task.card.label for task in left if task.card}
        message = Message("node.cleanup_given_up", node=node.name, things=sorted(names))
        events.notify_admins("failure", message)
    _drop(tasks)
    live = select(GpuDevice).join(Card).where(Card.node_id == node.id)
    for device in fetch_all(live.where(GpuDevice.state.in_(LIVE_STATES))):
        device.state = DeviceState.REMOVED
    for booking in dict.fromkeys(task.booking for task in tasks if task.booking):
        if booking.state is BookingState.ACTIVE and booking.node is node:
            transitions.settle(booking)
    for task in tasks:
        if task.kind is TaskKind.LEAVE_NODE and task.desktop and task.desktop.node is node:
            node_moves.assign_to_node(task.desktop, node_moves.next_node(task.desktop))


def _move_or_leave_desktops(change: SiteChange, node: Node) -> None:
    """Moves the desktops whose disks are shared to other nodes. The rest stay with the node."""
    moving, left = [], []
    for desktop in node_disks.desktops_on(node):
        target = node_moves.next_node(desktop)
        if target is node:
            left.append(desktop)
            message = Message("node.desktop_left", desktop=desktop.name, node=node.name)
            events.notify(desktop.owner_id, "changed", message, path=f"/desktops/{desktop.id}")
            continue
        moving.append(desktop)
        if desktop.released or desktop.power is Power.NOT_CREATED:
            node_moves.assign_to_node(desktop, target)
        elif desktop.power.is_off and not desktops.session_of(desktop):
            node_moves.undefine_soon(desktop)
        else:
            raise Conflict(
                _(
                    "%(desktop)s is in use on %(node)s, and can move to another node only when it "
                    "is off. Drain the node, and remove it once its desktops are off.",
                    desktop=desktop.name,
                    node=node.name,
                )
            )
    _note(change, "node.desktops_move", moving)
    _note(change, "node.desktops_left", left)


def _move_or_leave_deleted_desktops(change: SiteChange, node: Node) -> None:
    """Gives each one on shared storage a node that can later bring it back or erase it."""
    for desktop in node_disks.deleted_desktops_on(node):
        desktop.node = node_moves.next_node(desktop)
    db.session.flush()
    _note(change, "node.deleted_desktops_left", node_disks.deleted_desktops_on(node))


def _note(change: SiteChange, key: str, found: Sequence[Desktop], to: Node | None = None) -> None:
    if names := [desktop.name for desktop in found]:
        change.notes.append(Message(key, count=len(names), desktops=names, node=to and to.name))


def _note_lost_images(change: SiteChange, node: Node) -> None:
    """Names the templates that have a version whose image no other node can read."""
    ready = select(ImageCopy).filter_by(node_id=node.id, state=ImageState.READY)
    versions = {copy.version for copy in fetch_all(ready)}
    lost = {v.template.name for v in versions if not image_copies.sources_of(v)}
    if lost:
        change.notes.append(Message("node.images_left", templates=sorted(lost)))


def _drop(tasks: Sequence[Task]) -> None:
    """Skips the tasks, and marks the images and copies that they were making as failed."""
    task_schedule.skip(tasks, _SKIPPED)
    for task in tasks:
        copying = task.desktop if task.kind is TaskKind.COPY_DISKS else None
        if copying and (operation := disk_operations.running(copying)):
            disk_operations.abandon(operation, _SKIPPED, failed=True)
        if task.kind is TaskKind.COPY_ISO:
            isos.fail(db.session.get_one(Iso, task.iso_id), _SKIPPED)
    for copy in (task.copy for task in tasks):
        if copy and copy.state is ImageState.PREPARING:
            copy.state, copy.error = ImageState.FAILED, _SKIPPED
            if copy.version.state is ImageState.PREPARING:
                copy.version.state, copy.version.error = ImageState.FAILED, _SKIPPED
