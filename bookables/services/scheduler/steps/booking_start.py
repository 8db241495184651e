"""The start of a booking: attach, then power on."""

from bookables import clock
from bookables.core.lifecycle import BookingState, grace
from bookables.db import db, require_writing
from bookables.models.bookings import Booking
from bookables.models.desktops import Power
from bookables.models.devices import DeviceState
from bookables.models.tasks import TaskKind
from bookables.services.base import events, permissions, task_schedule
from bookables.services.base.site import get_site
from bookables.services.bookings import transitions
from bookables.services.desktops import desktops, node_moves
from bookables.services.scheduler.steps.context import Step, Work, on_host
from bookables.services.scheduler.steps.results import Done, Skip, StepResult, Wait, wait
from bookables.services.series import boot_order
from bookables.services.storage import host_specs, image_copies
from hypervisor.errors import DomainMissing, HostError
from hypervisor.interface import Host
from hypervisor.model import DomainState


def attach(step: Step) -> Work[StepResult]:
    if obstacle := _before_attaching(step.booking):
        return obstacle
    wanted = {device.uuid for device in step.booking.kept_devices}
    info = yield from step.look()
    if info.state is DomainState.MISSING:
        raise DomainMissing("The desktop's virtual machine no longer exists on its host.")
    runs_without_gpu = not info.state.is_off and set(info.device_ids) != wanted
    if runs_without_gpu and (waiting := (yield from power_down_first(step, step.booking))):
        return waiting
    booking = step.booking
    if obstacle := _before_attaching(booking):
        return obstacle
    # Recorded first, so that after a crash the device is known to be in the definition.
    transitions.activate(booking)
    task_schedule.watch_node(booking.node_id)
    devices = [host_specs.device_of(device) for device in booking.kept_devices]
    step.begin()
    task_schedule.nudge_desktop(booking.desktop_id)
    yield from on_host(Host.attach, step.domain, devices)
    return Done()


def start(step: Step) -> Work[StepResult]:
    booking = step.booking
    if not booking.is_open or clock.now() >= task_schedule.times_of(booking).shutdown:
        return Skip("The booking is ending.")
    if task_schedule.steps_left(booking, TaskKind.ATTACH):
        return wait(2)
    if not (booking.desktop.auto_start or booking.started_now or booking.restart_allowed):
        return Skip("Its owner turned automatic start off.")
    if (turn := boot_order.turn_of(booking)) > clock.now():
        return Wait(turn, "Waiting for its turn to boot.")
    return (yield from power_up(step))


def power_up(step: Step) -> Work[StepResult]:
    with db.session.no_autoflush:
        being_saved = image_copies.is_being_saved(step.desktop)
    if being_saved:
        return wait(2, "Waiting for its disk to be saved as a template.")
    if step.task.node and step.task.node.uri != step.desktop.node.uri:
        return Skip("The desktop is on another node.")
    step.begin()
    task_schedule.watch_node(step.desktop.node_id)
    state = (yield from step.look(after=Host.start)).state
    if state is DomainState.STARTING:
        return wait(1, "The desktop is starting.")
    if state.is_off:
        # As when its host reboots just then. Left off, it would pass for its owner's choice.
        raise HostError("The desktop stopped as soon as it was started.")
    return Done()


def cancel_if_barred(booking: Booking) -> bool:
    """Access is checked again at the start."""
    require_writing()
    person = booking.organiser or booking.owner
    barred = not (
        booking.owner.active and permissions.is_shared_with(booking.resource.share_list, person)
    )
    if barred:
        transitions.end(None, booking, f"You no longer have access to {booking.resource.name}.")
    return barred


def _before_attaching(booking: Booking) -> StepResult | None:
    if not booking.is_open:
        return Skip("The booking is over.")
    if clock.now() < booking.starts_at:
        return wait(0)
    if clock.now() >= task_schedule.times_of(booking).shutdown:
        return Skip("Too late to start.")
    desktop = booking.desktop
    if booking.state is BookingState.CONFIRMED and cancel_if_barred(booking):
        return Skip("Its owner lost access.")
    if desktop.power is Power.UNMADE and desktop.node.error is None:
        return wait(2, "Waiting for the desktop to be created.")
    # Only this lane gives the desktop a session, so the other lanes' changes need no flush.
    with db.session.no_autoflush:
        earlier = desktops.sessions_of(desktop)
    ending = any(b is not booking and task_schedule.steps_left(b, TaskKind.DETACH) for b in earlier)
    if ending and desktop.node.error is None:
        return wait(2, "Waiting for this desktop's previous session to end.")
    if note := node_moves.obstacle(booking):
        return wait(2, note)
    if ending or desktop.power is Power.UNMADE:
        return wait(2, f"Waiting for {desktop.node.name} to answer.")
    ready = [d for d in booking.kept_devices if d.state is not DeviceState.CREATING]
    if len(ready) < len(booking.seats):
        return wait(2)
    return None


def power_down_first(step: Step, booking: Booking) -> Work[StepResult | None]:
    if not booking.restart_allowed:
        if not events.was_told(booking, "restart"):
            text = (
                f"Your booking of {transitions.describe(booking)}, has begun. "
                f"{transitions.NEEDS_RESTART}"
            )
            events.notify(booking.owner_id, "restart", text, booking)
        return wait(3, transitions.NEEDS_RESTART)
    info = yield from step.ask_to_shut_down()
    allowed = grace(booking.span, get_site().grace_seconds)
    if not info.state.is_off and clock.now() >= step.begin() + allowed:
        info = yield from step.force_off()
    return None if info.state.is_off else wait(1, "Restarting the desktop to attach its GPU.")
