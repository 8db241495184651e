"""Asks a host whether a seat of a class could start."""

from bookables.core.lifecycle import BookingState
from bookables.models.desktops import Power
from bookables.models.tasks import Task, TaskKind
from bookables.services.base import task_schedule
from bookables.services.scheduler.steps.context import Step, Work, on_host
from bookables.services.scheduler.steps.results import Done, Skip, StepResult, wait
from hypervisor.errors import HostError, HostUnreachable
from hypervisor.interface import Host
from hypervisor.model import DomainState


def check_seat(step: Step) -> Work[StepResult]:
    if step.booking.state is not BookingState.CONFIRMED:
        return Skip(f"The booking is {step.booking.state}.")
    if step.desktop.power is Power.UNMADE:
        making = task_schedule.pending(
            Task.desktop_id == step.desktop.id, Task.kind == TaskKind.CREATE_DESKTOP
        )
        cause = step.desktop.error or next((task.error for task in making), None)
        step.booking.defect = cause and f"The desktop could not be created. {cause}"
        return wait(10, "Waiting for the desktop to be created.")
    defect = yield from _defect(step)
    step.booking.defect = defect
    # Looking again until it is mended keeps the class's page true.
    return wait(60, defect) if defect else Done("It can start.")


def _defect(step: Step) -> Work[str | None]:
    try:
        if (yield from step.look()).state is DomainState.MISSING:
            return "The virtual machine no longer exists on its host."
        missing = yield from on_host(Host.missing_disks, step.domain)
    except HostUnreachable:
        raise
    except HostError as error:
        return f"The desktop could not be checked. {error}"
    return "The desktop's disk, or the image under it, is missing." if missing else None
