"""Passes a node's desktops and images to another node that has the same libvirt.

Domains and disks belong to a libvirt, and so to a URI. Nothing has to be copied when they pass
between two nodes with the same URI.
"""

from collections.abc import Sequence

from sqlalchemy import select

from bookables.db import db, fetch_all, require_writing
from bookables.models.desktops import Desktop, Power
from bookables.models.disks import DiskOperation
from bookables.models.hardware import Node
from bookables.models.isos import Iso
from bookables.models.storage import PoolMember
from bookables.models.tasks import Task, TaskKind
from bookables.models.templates import ImageCopy
from bookables.services.base import task_schedule
from bookables.services.storage import storage_pools


def desktops_on(node: Node) -> Sequence[Desktop]:
    query = select(Desktop).filter_by(node_id=node.id, deleted_at=None)
    return fetch_all(query.order_by(Desktop.name))


def deleted_desktops_on(node: Node) -> Sequence[Desktop]:
    """Returns the node's deleted desktops whose disks are still kept."""
    query = select(Desktop).filter_by(node_id=node.id).where(Desktop.kept_until.is_not(None))
    return fetch_all(query.order_by(Desktop.name))


def other_node_at_same_uri(node: Node) -> Node | None:
    """Returns another node of the same libvirt, preferring one that answers."""
    others = select(Node).filter_by(uri=node.uri, deleted_at=None).where(Node.id != node.id)
    return db.session.scalar(others.order_by(Node.error.is_not(None), Node.id).limit(1))


def hand_over(source: Node, target: Node) -> None:
    """Gives the target the source's desktops and image copies, with their pending tasks."""
    require_writing()
    for desktop in (*desktops_on(source), *deleted_desktops_on(source)):
        desktop.node, desktop.node_id = target, target.id
    for iso in fetch_all(select(Iso).filter_by(node_id=source.id)):
        iso.node = target
    for operation in fetch_all(select(DiskOperation).filter_by(node_id=source.id)):
        operation.node = target
    for copy in fetch_all(select(ImageCopy).filter_by(node_id=source.id)):
        copy.node = target
    of_disks = Task.desktop_id.is_not(None) | Task.copy_id.is_not(None) | Task.iso_id.is_not(None)
    for task in task_schedule.pending_tasks(
        Task.node_id == source.id, Task.booking_id.is_(None), of_disks
    ):
        task.node_id, task.revision = target.id, task.revision + 1
    task_schedule.wake_after_commit()


def leave_pools(node: Node, same_libvirt: Node | None) -> None:
    """Takes a removed node out of its storage pools, in favour of any node with the same libvirt.

    It stays listed in a pool that has no other node, so that an admin can still find that pool.
    """
    require_writing()
    for member in fetch_all(select(PoolMember).filter_by(node_id=node.id)):
        pool = member.pool
        if same_libvirt and all(each.node is not same_libvirt for each in pool.members):
            member.node, member.node_id = same_libvirt, same_libvirt.id
        elif len(pool.members) > 1:
            pool.members.remove(member)
        # A shared pool's first node proves to the others that they share it, and may have changed.
        pool.members[0].read_at = None
        db.session.flush()
        storage_pools.read_soon(pool)


def take_over_from_removed_nodes(node: Node) -> None:
    """Gives the node the desktops, images and pools that removed nodes have left at its URI."""
    removed = select(Node).where(Node.uri == node.uri, Node.deleted_at.is_not(None))
    for former in fetch_all(removed):
        left = desktops_on(former)
        hand_over(former, node)
        leave_pools(former, node)
        for desktop in left:
            desktop.error = None
            if desktop.power is Power.NOT_CREATED:
                task_schedule.request_desktop_action(desktop, TaskKind.CREATE_DESKTOP)
