"""Compares what should be with what a host reports."""

from datetime import timedelta

from sqlalchemy import Select, select

from bookables import clock
from bookables.core.lifecycle import PREPARATION_LEAD, BookingState
from bookables.db import db
from bookables.models.desktops import Desktop, Power
from bookables.models.devices import DeviceState, GpuDevice
from bookables.models.hardware import Card, Node
from bookables.models.tasks import Task, TaskKind
from bookables.services import agenda, inventory, life, records
from bookables.services.site import get_site
from bookables.services.steps import measuring, sweeping
from bookables.services.steps.context import Step, Work, on_host
from bookables.services.steps.verdicts import Verdict, wait
from hypervisor.errors import HostError
from hypervisor.interface import Host
from hypervisor.model import Mode

SILENT_SECONDS = 5
BUSY_SECONDS = 5
IDLE_SECONDS = 20


def inspect(step: Step) -> Work[Verdict]:
    node = step.task.node
    assert node is not None
    # Only a device that existed before the host was asked can be missing from its answer.
    expected = {device.uuid for device in db.session.scalars(_made_on(node))}
    asked_at = clock.real_now()
    try:
        report = yield from on_host(Host.inventory)
    except HostError as error:
        inventory.record_silence(node, str(error))
        _rescue_bookings(node)
        return wait(SILENT_SECONDS)
    listed = {device.id for card in report.cards for device in card.devices}
    unread = {card.uid for card in report.cards if card.problem}
    for device in () if report.problem else db.session.scalars(_made_on(node)).all():
        lost = device.uuid in expected - listed and device.card.uid not in unread
        if lost and device.booking.is_open:
            _make_again(device)
    inventory.record_inventory(node, report, asked_at)
    littered = {card.uid for card in report.cards if sweeping.orphans(card)}
    for card in node.cards:
        if card.uid in littered:
            agenda.sweep_soon(card)
    _begin_changeovers(node)
    measuring.keep_going(node)
    running = select(Desktop.id).filter_by(node=node, power=Power.RUNNING, deleted_at=None)
    return wait(BUSY_SECONDS if db.session.scalar(running.limit(1)) else IDLE_SECONDS)


def _made_on(node: Node) -> Select[GpuDevice]:
    made = GpuDevice.state.in_((DeviceState.READY, DeviceState.ATTACHED))
    return select(GpuDevice).join(Card).where(Card.node_id == node.id, made)


def _make_again(device: GpuDevice) -> None:
    """As after a reboot. A desktop that its owner had turned off stays off.

    The new device gets a new id, since it may be on another virtual function than the domain names.
    """
    booking = device.booking
    agenda.retire(booking, [device])
    agenda.plan_opening(booking, start=not booking.desktop.power.is_off)
    records.log(None, f"{device.card.label} lost the vGPU, which is being made again", booking)


def _begin_changeovers(node: Node) -> None:
    """A change into or out of MIG or passthrough is slow, so it begins with the gap kept for it."""
    now = clock.now()
    soon = now + timedelta(minutes=get_site().changeover_minutes) - PREPARATION_LEAD
    preparing = (Task.node_id == node.id) & (Task.kind == TaskKind.PREPARE)
    for task in agenda.pending(preparing, Task.due_at > now, Task.due_at <= soon):
        if task.card and task.booking and task.card.current_mode:
            profile = task.booking.resource.profile
            modes = {row.mode for row in task.card.profiles if row.profile == profile}
            modes.add(task.card.current_mode)
            if len(modes) > 1 and modes & {Mode.MIG, Mode.EXCLUSIVE}:
                task.due_at = task.run_at = now
                agenda.wake_after_commit()


def _rescue_bookings(node: Node) -> None:
    stuck = agenda.pending(
        Task.node_id == node.id,
        Task.kind.in_((TaskKind.PREPARE, TaskKind.ATTACH)),
        Task.due_at <= clock.now(),
    )
    for booking in dict.fromkeys(task.booking for task in stuck):
        if booking and booking.state is BookingState.CONFIRMED and not life.relocate(booking, ()):
            life.tell_of_delay(booking, f"Its machine, {node.name}, is not answering.")
