"""The recurring step that reads a node's inventory, and compares it with the database."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import bindparam, select

from bookables import clock
from bookables.core.lifecycle import PREPARATION_LEAD, BookingState
from bookables.core.messages import Message
from bookables.db import db, fetch_all, fetch_rows
from bookables.models.bookings import Booking
from bookables.models.devices import DeviceState, GpuDevice
from bookables.models.hardware import Card, Node
from bookables.models.set_aside import Duty
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.services.base import events, isolation, task_schedule, wording
from bookables.services.base.site import get_site
from bookables.services.bookings import seat_moves, transitions
from bookables.services.hardware import freshness
from bookables.services.resources import inventory
from bookables.services.scheduler.steps import measuring, orphan_devices, poll_times
from bookables.services.scheduler.steps.context import Step, StepGenerator, call_host
from bookables.services.scheduler.steps.results import StepResult, Wait, wait
from hypervisor.errors import HostError
from hypervisor.interface import Host
from hypervisor.model import Mode

UNREACHABLE_RETRY_SECONDS = 5
INTERVAL_IN_USE = timedelta(seconds=5)
_CREATED = (
    select(GpuDevice)
    .join(Card)
    .where(Card.node_id == bindparam("id"))
    .where(GpuDevice.state.in_((DeviceState.READY, DeviceState.ATTACHED)))
)
_CREATED_IDS = _CREATED.with_only_columns(GpuDevice.uuid)
_PREPARING = select(Task).where(
    Task.state == TaskState.PENDING,
    Task.kind == TaskKind.PREPARE,
    Task.node_id == bindparam("id"),
    Task.due_at > bindparam("now"),
    Task.due_at <= bindparam("soon"),
)


def inspect(step: Step) -> StepGenerator[StepResult]:
    """Records the node's inventory, and schedules the repair of lost and leftover devices."""
    node = step.task.node
    assert node is not None
    # Only a device that existed before the node was asked can be missing from its answer.
    expected = {row.uuid for row in fetch_rows(_CREATED_IDS, id=node.id)}
    asked_at = clock.real_now()
    try:
        report = yield from call_host(Host.inventory)
    except HostError as error:
        inventory.record_unreachable(node, str(error))
        _relocate_due_bookings(node)
        return wait(UNREACHABLE_RETRY_SECONDS)
    listed = {device.id for card in report.cards for device in card.devices}
    unread = {card.uid for card in report.cards if card.problem}
    missing = set() if report.problem else expected - listed
    lost = defaultdict(list)
    for device in fetch_all(_CREATED, id=node.id) if missing else ():
        if device.uuid in missing and device.card.uid not in unread:
            lost[device.booking_id].append(device)
    isolation.for_each(Duty.RESCUE_BOOKINGS, lost, lambda booking_id: _recreate(lost[booking_id]))
    inventory.record_inventory(node, report, asked_at)
    with_orphans = {
        card.uid for card in report.cards if card.devices and orphan_devices.find_orphans(card)
    }
    for card in node.cards:
        if card.uid in with_orphans:
            task_schedule.sweep_soon(card)
    _begin_changeovers(node)
    measuring.ensure_scheduled(node)
    return Wait(poll_times.next_poll(node, INTERVAL_IN_USE))


def _recreate(devices: Sequence[GpuDevice]) -> None:
    """Replaces the devices of one booking that the node has lost, as it does in a reboot.

    A desktop that its owner had turned off stays off. The new device gets a new id, because it may
    be on another virtual function than the one that the domain refers to.
    """
    if not (booking := devices[0].booking).is_open:
        return
    task_schedule.schedule_device_removal(booking, devices)
    task_schedule.schedule_start(booking, start=not booking.desktop.power.is_off)
    for device in devices:
        lost = events.booking_message("booking_event.device_lost", booking, card=device.card.label)
    events.log(None, lost, booking)


def _begin_changeovers(node: Node) -> None:
    """Starts early the `prepare` tasks that switch a card into or out of MIG or passthrough.

    Such a switch is slow, so it begins at the start of the changeover gap before the booking.
    """
    now, gap = clock.now(), timedelta(minutes=get_site().changeover_minutes)
    soon = now + gap - PREPARATION_LEAD + freshness.POLL_INTERVAL
    for task in fetch_all(_PREPARING, id=node.id, now=now, soon=soon):
        if task.card and task.booking and task.card.current_mode:
            profile = task.booking.resource.profile
            modes = {row.mode for row in task.card.profiles if row.profile == profile}
            modes.add(task.card.current_mode)
            if len(modes) > 1 and modes & {Mode.MIG, Mode.EXCLUSIVE}:
                begin = max(now, task.booking.starts_at - gap)
                task.due_at = task.run_at = min(task.due_at, begin)
                task_schedule.wake_after_commit()


def _relocate_due_bookings(node: Node) -> None:
    """Moves the bookings that are due on an unreachable node, or else tells their owners."""
    stuck = task_schedule.pending_tasks(
        Task.node_id == node.id,
        Task.kind.in_((TaskKind.PREPARE, TaskKind.ATTACH)),
        Task.due_at <= clock.now(),
    )
    cause = Message("cause.node_unreachable", node=node.name)
    for task in stuck:
        # If the node comes back too late, this note tells why the booking was missed.
        events.assign(task, {"note": wording.word(cause, get_site().zone)})

    def rescue(booking_id: int) -> None:
        booking = db.session.get_one(Booking, booking_id)
        if booking.state is BookingState.CONFIRMED and not seat_moves.relocate(booking, ()):
            transitions.notify_of_delay(booking, cause)

    booking_ids = dict.fromkeys(task.booking_id for task in stuck if task.booking_id)
    isolation.for_each(Duty.RESCUE_BOOKINGS, booking_ids, rescue)
