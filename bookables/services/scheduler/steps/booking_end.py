"""The steps at a booking's end: warn the owner, stop the desktop, and detach its devices."""

from bookables import clock
from bookables.core.i18n import N_, in_language
from bookables.core.lifecycle import BookingState, EndReason, force_off_time
from bookables.core.messages import Message
from bookables.models.bookings import Booking
from bookables.models.tasks import Task, TaskKind
from bookables.services.base import events, task_schedule, wording
from bookables.services.base.site import zone_of
from bookables.services.bookings import transitions
from bookables.services.desktops import guest_access
from bookables.services.scheduler.steps.booking_start import cancel_if_access_lost
from bookables.services.scheduler.steps.context import Step, StepGenerator, call_host
from bookables.services.scheduler.steps.results import Done, Skip, StepResult, Wait, wait
from hypervisor.interface import Host
from hypervisor.model import DomainInfo


def warn(step: Step) -> StepResult:
    """Tells the owner when the desktop will shut down.

    The notice is written in the transaction that marks the task done, so it is sent only once.
    """
    booking, now = step.booking, clock.now()
    shutdown = task_schedule.timeline_of(booking).shutdown
    if not booking.is_open or now >= shutdown:
        return Skip(N_("The booking is already ending."))
    warnings = task_schedule.pending_tasks_of(booking, TaskKind.WARN)
    if any(step.task.due_at < other.due_at <= now for other in warnings):
        return Skip(N_("A later warning is due."))
    if booking.state is not BookingState.ACTIVE:
        return wait(5)
    if transitions.successor(booking):
        return Wait(shutdown, N_("The desktop keeps running into its next booking."))
    key = "class.ending" if booking.course_id else "booking.ending"
    warning = Message(key, desktop=booking.desktop.name, when=shutdown)
    events.notify(booking.owner_id, "ending", warning, booking)
    with in_language(booking.owner.mail_language):
        words = wording.word(warning, zone_of(booking.owner))
    guest_access.send_guest_message(booking, words)
    return Done()


def stop(step: Step) -> StepGenerator[StepResult]:
    """Asks the guest to shut down, and forces it off when its grace period is over."""
    booking = step.booking
    if result := _reason_not_to_stop(booking):
        return result
    booking.end_reason = booking.end_reason or EndReason.TIME_UP
    task_schedule.skip(
        task_schedule.pending_tasks_of(booking, *task_schedule.START_KINDS),
        N_("The booking is ending."),
    )
    info = yield from step.read_domain()
    if _runs_with_device(booking, info):
        info = yield from step.ask_to_shut_down()
    if _runs_with_device(booking, info):
        wanted = _seat_is_wanted(booking)
        deadline = force_off_time(
            task_schedule.timeline_of(booking), step.mark_begun(), seat_wanted=wanted
        )
        desktop = booking.desktop
        discarded = desktop.deleted_at and desktop.template_id and not desktop.kept_until
        if clock.now() < deadline and not discarded:
            return Wait(min(deadline, wait(1).until), N_("Shutting down."))
        if _runs_with_device(booking, (yield from _force_off(step))):
            return wait(1, N_("Waiting for the node to confirm that the desktop is off."))
    task_schedule.bring_forward(booking, TaskKind.DETACH)
    return Done()


def detach(step: Step) -> StepGenerator[StepResult]:
    """Takes the devices out of the stopped desktop's domain, and schedules their removal."""
    booking = step.booking
    if booking.end_reason is None or task_schedule.pending_tasks_of(booking, TaskKind.STOP):
        return wait(2)
    info = yield from step.read_domain()
    if _runs_with_device(booking, info):
        # Someone has started the domain by hand since the `stop` step.
        info = yield from _force_off(step)
    if _has_device_attached(booking, info):
        step.mark_begun()
        yield from call_host(Host.detach, step.domain_uuid)
    task_schedule.schedule_device_removal(booking, booking.live_devices)
    task_schedule.recheck_desktop(booking.desktop_id)
    return Done()


def _reason_not_to_stop(booking: Booking) -> StepResult | None:
    """Returns the step's result if the desktop is not to be stopped now, and otherwise None.

    This also marks a booking that never started as missed, and hands a running desktop over to a
    booking that follows at once.
    """
    now, times = clock.now(), task_schedule.timeline_of(booking)
    if booking.is_open and now < times.shutdown:
        return Wait(times.shutdown)
    if booking.state is BookingState.CONFIRMED:
        transitions.mark_missed(booking)
    if booking.state is not BookingState.ACTIVE or booking.end_reason is EndReason.CONTINUED:
        return Skip(f"The booking is {booking.state}.")
    following = transitions.successor(booking)
    if following is None or task_schedule.pending_tasks_of(
        booking, TaskKind.PREPARE, TaskKind.ATTACH
    ):
        return None
    if cancel_if_access_lost(following):
        return None
    if now < booking.ends_at:
        return Wait(booking.ends_at, N_("Keeps running into its next booking."))
    transitions.hand_over(booking, following)
    return Skip(N_("Kept running into its next booking."))


def _has_device_attached(booking: Booking, info: DomainInfo) -> bool:
    return any(device.uuid in info.device_ids for device in booking.devices)


def _runs_with_device(booking: Booking, info: DomainInfo) -> bool:
    return not info.state.is_off and _has_device_attached(booking, info)


def _seat_is_wanted(booking: Booking) -> bool:
    """Whether a task is already due that needs one of this booking's cards, or its desktop."""
    due = Task.due_at <= clock.now()
    same_seat = (Task.kind == TaskKind.PREPARE) & Task.card_id.in_(booking.card_ids)
    same_desktop = (Task.kind == TaskKind.ATTACH) & (Task.desktop_id == booking.desktop_id)
    return bool(task_schedule.pending_tasks(due, same_seat | same_desktop))


def _force_off(step: Step) -> StepGenerator[DomainInfo]:
    info = yield from step.force_off()
    session = step.booking.session
    if session and not session.forced_off:
        session.forced_off = True
        events.log(
            None, events.booking_message("booking_event.forced_off", step.booking), step.booking
        )
    return info
