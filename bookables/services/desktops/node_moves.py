"""Moves a desktop on shared storage to its booking's node, so that it never runs on two nodes.

A desktop is defined on one node. Before it is defined on another, the first node must have
undefined it, or an admin must have confirmed that the first node is off.
"""

from collections.abc import Sequence

from sqlalchemy import select

from bookables import clock
from bookables.core.i18n import N_, _
from bookables.core.lifecycle import BookingState, EndReason
from bookables.core.messages import Message
from bookables.db import fetch_all, require_writing, writing
from bookables.errors import Conflict
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop, Power
from bookables.models.devices import DeviceState
from bookables.models.hardware import Node
from bookables.models.people import User
from bookables.models.storage import StoragePool
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.services.base import events, permissions, task_schedule
from bookables.services.bookings import seat_moves, transitions
from bookables.services.desktops import desktops
from bookables.services.hardware import catalog
from bookables.services.storage import storage_pools

_TASKS_TIED_TO_NODE = (TaskKind.CREATE_DESKTOP, TaskKind.RESIZE_DESKTOP)


def advance_move(booking: Booking) -> str | None:
    """Starts or continues moving the desktop to the booking's node.

    Returns what the booking is waiting for, or None if the desktop is already on that node.
    """
    require_writing()
    desktop, target = booking.desktop, booking.node
    source = desktop.node
    if source.uri == target.uri:
        return None
    if target not in storage_pools.nodes_with_disk_access(desktop):
        seat_moves.relocate(booking, ())
        return f"{target.name} cannot reach the desktop's disk."
    if desktop.pool and any(m.node is target and not m.read_at for m in desktop.pool.members):
        return f"Checking that {target.name} reaches the desktop's disk."
    if source.error is None:
        undefine_soon(desktop)
    elif desktop.released:
        assign_to_node(desktop, target)
    else:
        return _ask_for_confirmation(booking)
    return f"Moving the desktop from {source.name} to {target.name}."


def booking_on_other_node(desktop: Desktop) -> Booking | None:
    """Returns the booking that is waiting for the desktop on another node, if there is one."""
    attaching = (Task.kind == TaskKind.ATTACH) & (Task.due_at <= clock.now())
    tasks = task_schedule.pending_tasks(Task.desktop_id == desktop.id, attaching)
    waiting = (task.booking for task in tasks if task.booking and task.booking.is_open)
    return next((b for b in waiting if b.node.uri != desktop.node.uri), None)


def assign_to_node(desktop: Desktop, node: Node) -> None:
    """Assigns the desktop to this node, and has it defined there.

    The caller must have made sure that its former node can no longer run it.
    """
    require_writing()
    unfinished = task_schedule.pending_tasks(
        Task.desktop_id == desktop.id, Task.kind.in_(_TASKS_TIED_TO_NODE)
    )
    task_schedule.skip(unfinished, N_("The desktop moved."))
    if node is not desktop.node:
        event = Message(
            "desktop_event.moved", desktop=desktop.name, old_node=desktop.node.name, node=node.name
        )
        events.log(None, event, about=desktop.owner)
    desktop.node, desktop.node_id = node, node.id
    desktop.power, desktop.released = Power.NOT_CREATED, False
    task_schedule.request_desktop_action(desktop, TaskKind.CREATE_DESKTOP)


def next_node(desktop: Desktop) -> Node:
    """Returns the node on which to define a desktop that its present node is giving up.

    That is the same node again, unless a booking waits elsewhere, or the node has been removed or
    confirmed to be off, and another can access the disk.
    """
    if booking := booking_on_other_node(desktop):
        return booking.node
    is_gone = desktop.node.deleted_at or desktop.released
    others = storage_pools.nodes_with_disk_access(desktop) if is_gone else ()
    return min(others, key=lambda node: node.error is not None, default=desktop.node)


def desktops_stuck_on(node: Node) -> Sequence[Desktop]:
    """Returns the desktops on shared storage that cannot move because this node is unreachable."""
    same = select(Node.id).filter_by(uri=node.uri)
    # A deleted desktop can be brought back, and may run on this node until it is undefined there.
    undefining = select(Task.desktop_id).filter_by(
        kind=TaskKind.UNDEFINE_DESKTOP, state=TaskState.PENDING
    )
    may_run = Desktop.deleted_at.is_(None) | Desktop.id.in_(undefining)
    query = select(Desktop).filter_by(released=False).where(may_run).join(StoragePool)
    held = query.where(StoragePool.shared, Desktop.node_id.in_(same))
    return fetch_all(held.order_by(Desktop.name)) if node.error else []


def blocking_nodes(actor: User) -> list[tuple[Node, Sequence[Desktop]]]:
    """Returns each unreachable node that keeps desktops from moving, with those desktops."""
    permissions.require_admin(actor)
    unreachable = fetch_all(select(Node).where(Node.error.is_not(None)).order_by(Node.name))
    return [(node, held) for node in unreachable if (held := desktops_stuck_on(node))]


def confirm_off(actor: User, node_id: int) -> int:
    """Confirms that the node is off, so that its desktops on shared storage can start elsewhere.

    Returns the number of those desktops.
    """
    with writing():
        node = catalog.get_node(actor, node_id)
        same_libvirt = fetch_all(select(Node).filter_by(uri=node.uri, deleted_at=None))
        if any(other.error is None for other in same_libvirt):
            raise Conflict(_("%(node)s answers, so it is not off.", node=node.name))
        held = desktops_stuck_on(node)
        for desktop in held:
            desktop.released = True
            if not desktop.power.is_off:
                desktop.power, desktop.power_read_at = Power.STOPPED, clock.real_now()
            # If the node ever answers again, this task removes the desktop's old domain from it.
            undefine_soon(desktop)
            for booking in desktops.open_bookings(desktop):
                if booking.state is BookingState.ACTIVE:
                    _move_or_end_session(actor, booking)
            task_schedule.recheck_desktop(desktop.id)
        events.log(actor, Message("hardware_event.node_off", node=node.name))
        return len(held)


def _move_or_end_session(actor: User, booking: Booking) -> None:
    """Moves a session from a node that is off to another node, or ends it if none has room."""
    for device in booking.live_devices:
        device.state = DeviceState.REMOVED
    task_schedule.skip(
        task_schedule.pending_tasks_of(booking, TaskKind.RELEASE), N_("Its node is off.")
    )
    if booking.is_open and seat_moves.relocate(booking, booking.card_ids):
        return
    if booking.is_open:
        transitions.end(actor, booking, Message("cause.node_off", node=booking.node.name))
    booking.end_reason = booking.end_reason or EndReason.TIME_UP
    transitions.settle(booking)


def undefine_soon(desktop: Desktop) -> None:
    """Schedules the task that undefines the desktop on its present node."""
    ids = {"kind": TaskKind.LEAVE_NODE, "desktop_id": desktop.id, "node_id": desktop.node_id}
    if not task_schedule.pending_tasks(
        *(getattr(Task, key) == value for key, value in ids.items())
    ):
        storage_pools.schedule_now(Task(**ids))


def _ask_for_confirmation(booking: Booking) -> str:
    desktop = booking.desktop
    if not events.was_notified(booking, "node_off"):
        alert = Message(
            "desktop.confirm_node_off",
            desktop=desktop.name,
            node=booking.node.name,
            last_node=desktop.node.name,
        )
        events.notify_admins("node_off", alert, booking)
    return (
        f"The desktop was last on {desktop.node.name}, which is not answering. So that it never "
        "runs twice, it starts elsewhere only once an admin confirms that that node is off."
    )
