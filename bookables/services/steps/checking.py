"""Asks a host whether a seat of a class could start."""

from bookables.core.lifecycle import BookingState
from bookables.db import writing
from bookables.models.desktops import Power
from bookables.models.tasks import Task, TaskKind
from bookables.services import agenda
from bookables.services.steps.context import Done, Skip, Step, Verdict, wait
from hypervisor.errors import HostError, HostUnreachable
from hypervisor.model import DomainState


def check_seat(step: Step) -> Verdict:
    if step.booking.state is not BookingState.CONFIRMED:
        return Skip(f"The booking is {step.booking.state}.")
    if step.desktop.power is Power.UNMADE:
        making = agenda.pending(
            Task.desktop_id == step.desktop.id, Task.kind == TaskKind.CREATE_DESKTOP
        )
        cause = step.desktop.error or next((task.error for task in making), None)
        with writing():
            step.booking.defect = cause and f"The desktop could not be created. {cause}"
        return wait(10, "Waiting for the desktop to be created.")
    defect = _defect(step)
    with writing():
        step.booking.defect = defect
    # Looking again until it is mended keeps the class's page true.
    return wait(60, defect) if defect else Done("It can start.")


def _defect(step: Step) -> str | None:
    try:
        if step.look().state is DomainState.MISSING:
            return "The virtual machine no longer exists on its host."
        missing = step.host.missing_disks(step.domain)
    except HostUnreachable:
        raise
    except HostError as error:
        return f"The desktop could not be checked. {error}"
    return "The desktop's disk, or the image under it, is missing." if missing else None
