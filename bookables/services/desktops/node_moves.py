"""Takes a desktop on shared storage to the node of its booking, and never to two at once.

A desktop is defined on one node. Before another gets it, that node must have undefined it, or an
admin must have confirmed that the node is off.
"""

from collections.abc import Sequence

from sqlalchemy import select

from bookables import clock
from bookables.core.lifecycle import BookingState, EndReason
from bookables.db import fetch_all, writing
from bookables.errors import Conflict
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop, Power
from bookables.models.devices import DeviceState
from bookables.models.hardware import Node
from bookables.models.people import User
from bookables.models.storage import StoragePool
from bookables.models.tasks import Task, TaskKind
from bookables.services.base import events, permissions, task_schedule
from bookables.services.bookings import transitions
from bookables.services.desktops import desktops
from bookables.services.hardware import catalog
from bookables.services.storage import storage_pools

_ON_ITS_NODE = (TaskKind.CREATE_DESKTOP, TaskKind.RESIZE_DESKTOP)


def obstacle(booking: Booking) -> str | None:
    """Sets the move going, and says what the booking waits for. Call inside `writing`."""
    desktop, target = booking.desktop, booking.node
    home = desktop.node
    if home.uri == target.uri:
        return None
    if target not in storage_pools.nodes_reaching(desktop):
        transitions.relocate(booking, ())
        return f"{target.name} cannot reach the desktop's disk."
    if desktop.pool and any(m.node is target and not m.read_at for m in desktop.pool.members):
        return f"Checking that {target.name} reaches the desktop's disk."
    if home.error is None:
        _leave_soon(desktop)
    elif desktop.released:
        rehome(desktop, target)
    else:
        return _ask_for_confirmation(booking)
    return f"Moving the desktop from {home.name} to {target.name}."


def destination(desktop: Desktop) -> Booking | None:
    """The booking that waits for the desktop on another node."""
    attaching = (Task.kind == TaskKind.ATTACH) & (Task.due_at <= clock.now())
    tasks = task_schedule.pending(Task.desktop_id == desktop.id, attaching)
    waiting = (task.booking for task in tasks if task.booking and task.booking.is_open)
    return next((b for b in waiting if b.node.uri != desktop.node.uri), None)


def rehome(desktop: Desktop, node: Node) -> None:
    """For a desktop that no node can run any more."""
    unfinished = task_schedule.pending(Task.desktop_id == desktop.id, Task.kind.in_(_ON_ITS_NODE))
    task_schedule.skip(unfinished, "The desktop moved.")
    if node is not desktop.node:
        text = f"{desktop.name} moves from {desktop.node.name} to {node.name}"
        events.log(None, text, about=desktop.owner)
    desktop.node, desktop.node_id = node, node.id
    desktop.power, desktop.released = Power.UNMADE, False
    task_schedule.request_desktop_action(desktop, TaskKind.CREATE_DESKTOP)


def held_by(node: Node) -> Sequence[Desktop]:
    """Desktops on shared storage that wait for this node, if it does not answer."""
    same = select(Node.id).filter_by(uri=node.uri)
    query = select(Desktop).filter_by(deleted_at=None, released=False).join(StoragePool)
    held = query.where(StoragePool.shared, Desktop.node_id.in_(same))
    return fetch_all(held.order_by(Desktop.name)) if node.error else []


def blocking_nodes(actor: User) -> list[tuple[Node, Sequence[Desktop]]]:
    permissions.require_admin(actor)
    silent = fetch_all(select(Node).where(Node.error.is_not(None)).order_by(Node.name))
    return [(node, held) for node in silent if (held := held_by(node))]


def confirm_off(actor: User, node_id: int) -> int:
    """Lets the node's desktops start elsewhere, and returns how many there are."""
    with writing():
        node = catalog.get_node(actor, node_id)
        twins = fetch_all(select(Node).filter_by(uri=node.uri))
        if any(twin.error is None for twin in twins):
            raise Conflict(f"{node.name} answers, so it is not off.")
        held = held_by(node)
        for desktop in held:
            desktop.released = True
            if not desktop.power.is_off:
                desktop.power, desktop.power_read_at = Power.STOPPED, clock.real_now()
            # Runs if the node ever answers again, and clears what it still has of the desktop.
            _leave_soon(desktop)
            for booking in desktops.open_bookings(desktop):
                if booking.state is BookingState.ACTIVE:
                    _rescue(actor, booking)
            task_schedule.nudge_desktop(desktop.id)
        events.log(actor, f"Confirmed that {node.name} is off")
        return len(held)


def _rescue(actor: User, booking: Booking) -> None:
    """A session that was running there goes on elsewhere, or ends."""
    for device in booking.live_devices:
        device.state = DeviceState.REMOVED
    task_schedule.skip(task_schedule.steps_left(booking, TaskKind.RELEASE), "Its node is off.")
    if booking.is_open and transitions.relocate(booking, booking.card_ids):
        return
    if booking.is_open:
        transitions.end(actor, booking, f"{booking.node.name} is off, and no other node has room.")
    booking.end_reason = booking.end_reason or EndReason.TIME_UP
    transitions.settle(booking)


def _leave_soon(desktop: Desktop) -> None:
    ids = {"kind": TaskKind.LEAVE_NODE, "desktop_id": desktop.id, "node_id": desktop.node_id}
    if not task_schedule.pending(*(getattr(Task, key) == value for key, value in ids.items())):
        storage_pools.put_due(Task(**ids))


def _ask_for_confirmation(booking: Booking) -> str:
    desktop = booking.desktop
    if not events.was_told(booking, "node_off"):
        text = (
            f"{desktop.name} cannot start on {booking.node.name}: it was last on "
            f"{desktop.node.name}, which is not answering. If that node is off, confirm it under "
            "Storage."
        )
        events.notify_admins("node_off", text, booking)
    return (
        f"The desktop was last on {desktop.node.name}, which is not answering. So that it never "
        "runs twice, it starts elsewhere only once an admin confirms that that node is off."
    )
