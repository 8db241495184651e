"""The step for each kind of task."""

from collections.abc import Callable

from bookables.models.tasks import TaskKind
from bookables.services.steps import (
    cards,
    checking,
    closing,
    imaging,
    inspection,
    moving,
    opening,
    sweeping,
    upkeep,
    wishes,
)
from bookables.services.steps.context import Step, Work
from bookables.services.steps.measuring import measure
from bookables.services.steps.verdicts import Verdict

STEPS: dict[TaskKind, Callable[[Step], Verdict | Work[Verdict]]] = {
    TaskKind.CHECK_SEAT: checking.check_seat,
    TaskKind.PREPARE: cards.prepare,
    TaskKind.ATTACH: opening.attach,
    TaskKind.START: opening.start,
    TaskKind.WARN: closing.warn,
    TaskKind.STOP: closing.stop,
    TaskKind.DETACH: closing.detach,
    TaskKind.RELEASE: cards.release,
    TaskKind.SWEEP: sweeping.sweep,
    TaskKind.CREATE_DESKTOP: wishes.create_desktop,
    TaskKind.RESIZE_DESKTOP: wishes.resize_desktop,
    TaskKind.DELETE_DESKTOP: wishes.delete_desktop,
    TaskKind.LEAVE_NODE: moving.leave_node,
    TaskKind.COPY_IMAGE: imaging.copy_image,
    TaskKind.SAVE_IMAGE: imaging.save_image,
    TaskKind.DELETE_IMAGE: imaging.delete_image,
    TaskKind.READ_POOLS: imaging.read_pools,
    TaskKind.TELL_GUEST: wishes.tell_guest,
    TaskKind.POWER_ON: wishes.power_on,
    TaskKind.POWER_OFF: wishes.power_off,
    TaskKind.FORCE_OFF: wishes.force_off,
    TaskKind.ENABLE_PROFILE: upkeep.enable_profile,
    TaskKind.DELETE_PROFILE: upkeep.drain,
    TaskKind.REMOVE_CARD: upkeep.drain,
    TaskKind.MEASURE: measure,
    TaskKind.INSPECT: inspection.inspect,
}
