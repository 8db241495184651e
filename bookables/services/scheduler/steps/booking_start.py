"""The steps at a booking's start: attach the devices, and power the desktop on."""

from contextlib import suppress

from bookables import clock
from bookables.core.i18n import N_
from bookables.core.lifecycle import BookingState, grace
from bookables.db import db, require_writing
from bookables.models.bookings import Booking
from bookables.models.desktops import Power
from bookables.models.devices import DeviceState
from bookables.models.tasks import TaskKind
from bookables.services.base import events, task_schedule
from bookables.services.base.site import get_site
from bookables.services.bookings import access, transitions
from bookables.services.desktops import cpu_sessions, desktops, node_moves
from bookables.services.scheduler.steps.context import Step, StepGenerator, call_host
from bookables.services.scheduler.steps.results import Done, Skip, StepResult, Wait, wait
from bookables.services.series import boot_order
from bookables.services.storage import disk_operations, guest_secrets, host_specs, image_copies
from hypervisor.errors import DomainMissing, HostError, PoolFull
from hypervisor.interface import Host
from hypervisor.model import DomainState


def attach(step: Step) -> StepGenerator[StepResult]:
    """Begins the session, and adds the booking's devices to the desktop's domain."""
    if result := _reason_not_to_attach(step.booking):
        return result
    wanted = {device.uuid for device in step.booking.kept_devices}
    info = yield from step.read_domain()
    if info.state is DomainState.MISSING:
        raise DomainMissing(N_("The desktop's virtual machine no longer exists on its node."))
    runs_without_gpu = not info.state.is_off and set(info.device_ids) != wanted
    if runs_without_gpu and (waiting := (yield from shut_down_for_restart(step, step.booking))):
        return waiting
    booking = step.booking
    if result := _reason_not_to_attach(booking):
        return result
    # This is committed before the call, so that after a crash we still know that the domain may
    # have the devices.
    transitions.activate(booking)
    task_schedule.poll_node_soon(booking.node_id)
    devices = [host_specs.device_of(device) for device in booking.kept_devices]
    step.mark_begun()
    task_schedule.recheck_desktop(booking.desktop_id)
    yield from call_host(Host.attach, step.domain_uuid, devices)
    return Done()


def start(step: Step) -> StepGenerator[StepResult]:
    """Powers the desktop on once its devices are attached, unless its owner chose otherwise."""
    booking = step.booking
    if not booking.is_open or clock.now() >= task_schedule.timeline_of(booking).shutdown:
        return Skip(N_("The booking is ending."))
    if task_schedule.pending_tasks_of(booking, TaskKind.ATTACH):
        return wait(2)
    if not booking.starts_desktop:
        return Skip(N_("Its owner turned automatic start off."))
    if (turn := boot_order.boot_time(booking)) > clock.now():
        return Wait(turn, N_("Waiting for its turn to boot."))
    return (yield from power_up(step))


def power_up(step: Step) -> StepGenerator[StepResult]:
    """Starts the domain and checks that it runs. The `start` and `power_on` steps share this."""
    with db.session.no_autoflush:
        being_saved = image_copies.is_being_saved(step.desktop)
    if being_saved:
        return wait(2, N_("Waiting for its disk to be saved as a template."))
    if step.task.node and step.task.node.uri != step.desktop.node.uri:
        return Skip(N_("The desktop is on another node."))
    at_booked_time = step.task.booking is not None and not step.booking.started_now
    if note := disk_operations.make_way(step.desktop, at_booked_time=at_booked_time):
        return wait(2, note)
    step.mark_begun()
    task_schedule.poll_node_soon(step.desktop.node_id)
    yield from _update_seed(step)
    state = (yield from step.read_domain(first=Host.start)).state
    if state is DomainState.STARTING:
        return wait(1, N_("The desktop is starting."))
    if state.is_off:
        # This happens when the node reboots at that moment. Without an error and a retry, it would
        # seem that the owner had turned the desktop off.
        raise HostError(N_("The desktop stopped as soon as it was started."))
    return Done()


def _update_seed(step: Step) -> StepGenerator[None]:
    """Brings the desktop's seed disk and domain up to date, if the site has marked them."""
    desktop = step.desktop
    guest_secrets.replace_lost(desktop)
    if desktop.seed_outdated:
        # A disk that has no room to grow must not keep the desktop from starting at its old size.
        with suppress(PoolFull):
            if desktop.template:
                yield from call_host(Host.resize_desktop, host_specs.spec_of(desktop))
            desktop.seed_outdated = False


def cancel_if_access_lost(booking: Booking) -> bool:
    """Cancels a booking whose owner may no longer use its resource, and says whether it did.

    Every change to the site already cancels such bookings. This catches those that an older release
    left confirmed.
    """
    require_writing()
    if lost := not access.has_access(booking):
        transitions.end(None, booking, access.why_lost(booking))
    return lost


def too_late(booking: Booking) -> Skip:
    """Gives up on a start. The booking is marked as missed while its tasks still tell why."""
    if booking.state is BookingState.CONFIRMED:
        transitions.mark_missed(booking)
    return Skip(N_("Too late to start."))


def _reason_not_to_attach(booking: Booking) -> StepResult | None:
    """Returns the step's result if the devices cannot be attached now, and otherwise None."""
    if not booking.is_open:
        return Skip(N_("The booking is over."))
    if clock.now() < booking.starts_at:
        return Wait(booking.starts_at)
    if clock.now() >= task_schedule.timeline_of(booking).shutdown:
        return too_late(booking)
    desktop = booking.desktop
    if booking.state is BookingState.CONFIRMED and cancel_if_access_lost(booking):
        return Skip(N_("Its owner lost access."))
    # An active booking is attached again after a reset or a restore, which is no booked time.
    at_booked_time = booking.state is BookingState.CONFIRMED and not booking.started_now
    if note := disk_operations.make_way(desktop, at_booked_time=at_booked_time):
        return wait(2, note)
    if desktop.power is Power.NOT_CREATED and desktop.node.error is None:
        return wait(2, N_("Waiting for the desktop to be created."))
    # Only this sequence can give the desktop a session, so the query need not flush the changes of
    # the other sequences.
    with db.session.no_autoflush:
        earlier = desktops.sessions_of(desktop)
    ending = any(
        b is not booking and task_schedule.pending_tasks_of(b, TaskKind.DETACH) for b in earlier
    )
    if ending and desktop.node.error is None:
        return wait(2, N_("Waiting for this desktop's previous session to end."))
    if note := node_moves.advance_move(booking):
        return wait(2, note)
    if ending or desktop.power is Power.NOT_CREATED:
        return wait(2, N_("Waiting for its node to answer."))
    ready = [d for d in booking.kept_devices if d.state is not DeviceState.CREATING]
    if len(ready) < len(booking.seats):
        return wait(2)
    if cpu_sessions.hold_memory_needed_by(booking):
        return wait(2, N_("Waiting for a desktop without a GPU to shut down."))
    return None


def shut_down_for_restart(step: Step, booking: Booking) -> StepGenerator[StepResult | None]:
    """Shuts down a desktop that runs without its GPU, once its owner has allowed a restart.

    Returns a `Wait` until the desktop is off, and then None.
    """
    if not booking.restart_allowed:
        if not events.was_notified(booking, "restart"):
            notice = events.booking_message("booking.needs_restart", booking)
            events.notify(booking.owner_id, "restart", notice, booking)
        return wait(3, transitions.NEEDS_RESTART)
    info = yield from step.ask_to_shut_down()
    allowed = grace(booking.span, get_site().grace_seconds)
    if not info.state.is_off and clock.now() >= step.mark_begun() + allowed:
        info = yield from step.force_off()
    return None if info.state.is_off else wait(1, N_("Restarting the desktop to attach its GPU."))
