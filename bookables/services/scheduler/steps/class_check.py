"""The step that checks, ahead of a class, whether one member's desktop could start."""

from bookables.core.i18n import N_
from bookables.core.lifecycle import BookingState
from bookables.models.desktops import Power
from bookables.models.tasks import Task, TaskKind
from bookables.services.base import task_schedule
from bookables.services.scheduler.steps.context import Step, StepGenerator, call_host
from bookables.services.scheduler.steps.results import Done, Skip, StepResult, wait
from hypervisor.errors import HostError, HostUnreachable
from hypervisor.interface import Host
from hypervisor.model import DomainState


def check_seat(step: Step) -> StepGenerator[StepResult]:
    """Records in `Booking.defect` what would keep the desktop from starting, if anything."""
    if step.booking.state is not BookingState.CONFIRMED:
        return Skip(f"The booking is {step.booking.state}.")
    if step.desktop.power is Power.NOT_CREATED:
        making = task_schedule.pending_tasks(
            Task.desktop_id == step.desktop.id, Task.kind == TaskKind.CREATE_DESKTOP
        )
        cause = step.desktop.error or next((task.error for task in making), None)
        step.booking.defect = cause and f"{N_('The desktop could not be created.')} {cause}"
        return wait(10, N_("Waiting for the desktop to be created."))
    defect = yield from _find_defect(step)
    step.booking.defect = defect
    # The check repeats until the defect is fixed, which keeps the class's page up to date.
    return wait(60, defect) if defect else Done(N_("It can start."))


def _find_defect(step: Step) -> StepGenerator[str | None]:
    try:
        if (yield from step.read_domain()).state is DomainState.MISSING:
            return N_("The virtual machine no longer exists on its node.")
        missing = yield from call_host(Host.missing_disks, step.domain_uuid)
    except HostUnreachable:
        raise
    except HostError as error:
        return f"{N_('The desktop could not be checked.')} {error}"
    return N_("The desktop's disk, or the image under it, is missing.") if missing else None
