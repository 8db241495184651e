"""The end of a booking: warn, stop, detach."""

from bookables import clock
from bookables.core.lifecycle import BookingState, EndReason, force_moment
from bookables.core.wallclock import say_clock
from bookables.models.bookings import Booking
from bookables.models.tasks import Task, TaskKind
from bookables.services.base import events, task_schedule
from bookables.services.base.site import zone_of
from bookables.services.bookings import transitions
from bookables.services.desktops import guest_access
from bookables.services.scheduler.steps.booking_start import cancel_if_barred
from bookables.services.scheduler.steps.context import Step, Work, on_host
from bookables.services.scheduler.steps.results import Done, Skip, StepResult, Wait, wait
from hypervisor.interface import Host
from hypervisor.model import DomainInfo


def warn(step: Step) -> StepResult:
    """It is marked done in the same transaction, so it is sent once."""
    booking, now = step.booking, clock.now()
    shutdown = task_schedule.times_of(booking).shutdown
    if not booking.is_open or now >= shutdown:
        return Skip("The booking is already ending.")
    warnings = task_schedule.steps_left(booking, TaskKind.WARN)
    if any(step.task.due_at < other.due_at <= now for other in warnings):
        return Skip("A later warning is due.")
    if booking.state is not BookingState.ACTIVE:
        return wait(5)
    if transitions.successor(booking):
        return Wait(shutdown, "The desktop keeps running into its next booking.")
    moment = say_clock(shutdown, zone_of(booking.owner))
    or_extend = "" if booking.course_id else ", or extend the booking"
    text = f"{booking.desktop.name} shuts down at {moment}. Save your work{or_extend}."
    events.notify(booking.owner_id, "ending", text, booking)
    guest_access.tell_soon(booking, text)
    return Done()


def stop(step: Step) -> Work[StepResult]:
    booking = step.booking
    if early_verdict := _before_stopping(booking):
        return early_verdict
    booking.end_reason = booking.end_reason or EndReason.TIME_UP
    task_schedule.skip(
        task_schedule.steps_left(booking, *task_schedule.OPENING), "The booking is ending."
    )
    info = yield from step.look()
    if _holds_gpu(booking, info):
        info = yield from step.ask_to_shut_down()
    if _holds_gpu(booking, info):
        wanted = _seat_is_wanted(booking)
        deadline = force_moment(task_schedule.times_of(booking), step.begin(), seat_wanted=wanted)
        discarded = booking.desktop.deleted_at and booking.desktop.template_id
        if clock.now() < deadline and not discarded:
            return Wait(min(deadline, wait(1).until), "Shutting down.")
        if _holds_gpu(booking, (yield from _force_off(step))):
            return wait(1, "Waiting for the host to confirm that the desktop is off.")
    task_schedule.bring_forward(booking, TaskKind.DETACH)
    return Done()


def detach(step: Step) -> Work[StepResult]:
    booking = step.booking
    if booking.end_reason is None or task_schedule.steps_left(booking, TaskKind.STOP):
        return wait(2)
    info = yield from step.look()
    if _holds_gpu(booking, info):
        # Started again by hand since it was stopped.
        info = yield from _force_off(step)
    if _names_gpu(booking, info):
        step.begin()
        yield from on_host(Host.detach, step.domain)
    task_schedule.retire(booking, booking.live_devices)
    task_schedule.nudge_desktop(booking.desktop_id)
    return Done()


def _before_stopping(booking: Booking) -> StepResult | None:
    now, times = clock.now(), task_schedule.times_of(booking)
    if booking.is_open and now < times.shutdown:
        return Wait(times.shutdown)
    if booking.state is BookingState.CONFIRMED:
        transitions.miss(booking)
    if booking.state is not BookingState.ACTIVE or booking.end_reason is EndReason.CONTINUED:
        return Skip(f"The booking is {booking.state}.")
    following = transitions.successor(booking)
    if following is None or task_schedule.steps_left(booking, TaskKind.PREPARE, TaskKind.ATTACH):
        return None
    if cancel_if_barred(following):
        return None
    if now < booking.ends_at:
        return Wait(booking.ends_at, "Keeps running into its next booking.")
    transitions.hand_over(booking, following)
    return Skip("Kept running into its next booking.")


def _names_gpu(booking: Booking, info: DomainInfo) -> bool:
    return any(device.uuid in info.device_ids for device in booking.devices)


def _holds_gpu(booking: Booking, info: DomainInfo) -> bool:
    return not info.state.is_off and _names_gpu(booking, info)


def _seat_is_wanted(booking: Booking) -> bool:
    due = Task.due_at <= clock.now()
    same_seat = (Task.kind == TaskKind.PREPARE) & Task.card_id.in_(booking.card_ids)
    same_desktop = (Task.kind == TaskKind.ATTACH) & (Task.desktop_id == booking.desktop_id)
    return bool(task_schedule.pending(due, same_seat | same_desktop))


def _force_off(step: Step) -> Work[DomainInfo]:
    info = yield from step.force_off()
    session = step.booking.session
    if session and not session.forced_off:
        session.forced_off = True
        events.log(None, "The guest did not shut down, and was forced off", step.booking)
    return info
