"""The steps that create, resize, delete and power desktops, and show messages in guests."""

from datetime import datetime, timedelta

from bookables import clock
from bookables.core.i18n import N_
from bookables.models.desktops import Power
from bookables.models.disks import OperationKind
from bookables.models.tasks import Task, TaskKind
from bookables.models.templates import ImageState
from bookables.services.base import task_schedule
from bookables.services.base.site import get_site
from bookables.services.desktops import cpu_sessions, desktops
from bookables.services.scheduler.steps.booking_start import power_up
from bookables.services.scheduler.steps.context import Step, StepGenerator, call_host
from bookables.services.scheduler.steps.results import Done, Fail, Skip, StepResult, wait
from bookables.services.storage import disk_operations, guest_secrets, host_specs, image_copies
from bookables.services.storage.storage_pools import DiskLocation
from hypervisor.errors import HostError, PoolFull
from hypervisor.interface import Host

# A message for a guest is dropped if it could not be shown within this time.
MESSAGE_LIFETIME = timedelta(minutes=2)


def create_desktop(step: Step) -> StepGenerator[StepResult]:
    """Creates the desktop's disks and domain.

    This also runs after a reset, and on the node to which a desktop has moved.
    """
    desktop = step.desktop
    if desktop.deleted_at:
        return Skip(N_("The desktop was deleted."))
    if desktop.power is not Power.NOT_CREATED:
        return Skip(N_("The desktop is made already."))
    operation = disk_operations.running(desktop)
    if operation and operation.kind is OperationKind.IMPORT:
        return wait(10, f"{disk_operations.activity(operation)}.")
    step.mark_begun()
    version_id = desktop.version_id
    if desktop.wipe:
        spec = host_specs.spec_of(desktop)
        yield from step.force_off()
        # The old disk may have become a restore point, which needs the TPM that goes with it.
        yield from call_host(Host.save_tpm, step.domain_uuid)
        yield from call_host(Host.delete_desktop, spec, keep_data=True)
        desktop.wipe = desktop.has_disk = False
    if waiting := _wait_for_image(step):
        return waiting
    guest_secrets.replace_lost(desktop)
    spec = host_specs.spec_of(desktop)
    yield from call_host(Host.create_desktop, spec)
    if desktop.version_id != version_id:
        desktop.wipe = True
    # The desktop may have been reset or moved during the call. Another task then creates it.
    if not desktop.wipe and desktop.node is step.task.node:
        desktop.power, desktop.power_read_at = Power.STOPPED, clock.real_now()
        desktop.has_disk, desktop.error = True, None
    task_schedule.recheck_desktop(desktop.id)
    return Done()


def _wait_for_image(step: Step) -> StepResult | None:
    """Returns None once the template's image is where the desktop needs it.

    Until then, it has the image copied there, and returns the step's result.
    """
    if step.desktop.version is None:
        return None
    desktop = step.desktop
    version, place = desktop.version, DiskLocation.of(desktop)
    assert version is not None
    if version.state is ImageState.FAILED:
        return Fail(f"{N_('Its template is not usable.')} {version.error}")
    if version.state not in (ImageState.READY, ImageState.DELETED):
        return wait(2, N_("Waiting for its template to be ready."))
    copy = image_copies.copy_at(version, place)
    # A failed copy is first reported as an error of this task. On the retry, it is made again.
    if copy and copy.state is ImageState.FAILED and step.task.error is None:
        raise HostError(f"{N_('Its template could not be copied.')} {copy.error}")
    copy = image_copies.ensure(version, place)
    if copy.state is not ImageState.READY:
        return wait(2, f"{N_('Copying its template to its node.')} ({copy.percent}%)")
    return None


def resize_desktop(step: Step) -> StepGenerator[StepResult]:
    if step.desktop.deleted_at or step.desktop.power is Power.MISSING:
        return Skip(N_("The desktop no longer exists."))
    if step.desktop.power is Power.NOT_CREATED:
        return wait(2, N_("Waiting for the desktop to be created."))
    operation = disk_operations.running(step.desktop)
    if operation and operation.size is not None:
        return wait(5, N_("Waiting for its disks to be copied."))
    spec = host_specs.spec_of(step.desktop)
    try:
        yield from call_host(Host.resize_desktop, spec)
    except PoolFull as error:
        outcome = N_("The desktop keeps its old size until there is room.")
        raise PoolFull(f"{error} {outcome}") from error
    return Done()


def undefine_desktop(step: Step) -> StepGenerator[StepResult]:
    """Shuts a deleted desktop down and removes its domain, but keeps its disks."""
    desktop = step.desktop
    if desktop.kept_until is None:
        return Skip(N_("The desktop is being erased."))
    if desktops.session_of(desktop):
        return wait(2, N_("Waiting for its session to end."))
    if image_copies.is_being_saved(desktop):
        return wait(2, N_("Waiting for its disk to be saved as a template."))
    deadline = step.mark_begun() + timedelta(seconds=get_site().grace_seconds)
    if not (yield from _shut_down_by(step, deadline)):
        return wait(1, N_("Shutting down."))
    yield from call_host(Host.release_desktop, step.domain_uuid)
    return Done()


def end_cpu_session(step: Step) -> StepGenerator[StepResult]:
    """Shuts down a desktop that runs without a GPU, and forces it off when its time is up."""
    session = cpu_sessions.of(step.desktop)
    if not (session and session.force_off_at) or desktops.session_of(step.desktop):
        return Skip(N_("It no longer runs without a GPU."))
    session_id = session.id
    if not (yield from _shut_down_by(step, session.force_off_at)):
        return wait(1, N_("Shutting down."))
    if (session := cpu_sessions.of(step.desktop)) and session.id == session_id:
        cpu_sessions.end(session)
    return Done()


def _shut_down_by(step: Step, deadline: datetime) -> StepGenerator[bool]:
    """Asks the guest to shut down, or after the deadline forces it. Returns whether it is off."""
    info = yield from step.ask_to_shut_down() if clock.now() < deadline else step.force_off()
    return info.state.is_off


def delete_desktop(step: Step) -> StepGenerator[StepResult]:
    """Deletes the domain and its disks once the session has ended. An adopted domain is kept."""
    desktop = step.desktop
    if desktops.session_of(desktop):
        return wait(2, N_("Waiting for its session to end."))
    if desktop.template is None:
        return Done(N_("The adopted domain stays on its node."))
    if image_copies.is_being_saved(desktop):
        return wait(2, N_("Waiting for its disk to be saved as a template."))
    creation = task_schedule.pending_tasks(
        Task.desktop_id == desktop.id, Task.kind == TaskKind.CREATE_DESKTOP
    )
    task_schedule.skip(creation, N_("The desktop was deleted."))
    spec = host_specs.spec_of(desktop)
    yield from step.force_off()
    yield from call_host(Host.delete_desktop, spec)
    return Done()


def power_on(step: Step) -> StepGenerator[StepResult]:
    """Starts the desktop: in its session, or without a GPU if it is allowed to run so."""
    desktop = step.desktop
    session = desktops.session_of(desktop)
    if desktop.power is Power.NOT_CREATED:
        return wait(2, N_("Waiting for the desktop to be created."))
    if not (session.is_open if session else desktop.cpu_fallback or cpu_sessions.of(desktop)):
        return Skip(N_("The booking is over."))
    if session and task_schedule.pending_tasks_of(session, TaskKind.ATTACH):
        return wait(1)
    if session is None and (yield from step.read_domain()).state.is_off:
        yield from call_host(Host.detach, step.domain_uuid)
    return (yield from power_up(step))


def power_off(step: Step) -> StepGenerator[StepResult]:
    """Asks the guest to shut down. If it does not, the task fails, and nothing is forced."""
    if (yield from step.ask_to_shut_down()).state.is_off:
        return Done()
    if clock.now() > step.mark_begun() + timedelta(seconds=get_site().grace_seconds):
        return Fail(N_("The guest did not shut down. Try again, or use Force off."))
    return wait(1, N_("Shutting down."))


def force_off(step: Step) -> StepGenerator[StepResult]:
    return Done() if (yield from step.force_off()).state.is_off else wait(1)


def tell_guest(step: Step) -> StepGenerator[StepResult]:
    """Shows the task's note inside the guest, through the guest agent."""
    text = step.task.note
    is_over = step.task.booking and not step.booking.is_open
    if not text or is_over or clock.now() > step.task.due_at + MESSAGE_LIFETIME:
        return Skip(N_("Too late to be of use."))
    step.mark_begun()
    told = yield from call_host(Host.show_message, step.domain_uuid, text)
    return Done(text) if told else Skip(N_("No agent answered."))
