"""Maps each kind of task to its step."""

from collections.abc import Callable

from bookables.models.tasks import TaskKind
from bookables.services.scheduler.steps import (
    booking_end,
    booking_start,
    card_changes,
    class_check,
    desktop_actions,
    devices,
    disk_copying,
    image_copying,
    inspection,
    iso_copying,
    node_release,
    orphan_devices,
    unattended,
)
from bookables.services.scheduler.steps.context import Step, StepGenerator
from bookables.services.scheduler.steps.measuring import measure
from bookables.services.scheduler.steps.results import StepResult
from bookables.services.scheduler.steps.self_test import self_test

STEPS: dict[TaskKind, Callable[[Step], StepResult | StepGenerator[StepResult]]] = {
    TaskKind.CHECK_SEAT: class_check.check_seat,
    TaskKind.PREPARE: devices.prepare,
    TaskKind.ATTACH: booking_start.attach,
    TaskKind.START: booking_start.start,
    TaskKind.RUN_COMMAND: unattended.run_command,
    TaskKind.WARN: booking_end.warn,
    TaskKind.STOP: booking_end.stop,
    TaskKind.DETACH: booking_end.detach,
    TaskKind.RELEASE: devices.release,
    TaskKind.SWEEP: orphan_devices.sweep,
    TaskKind.SELF_TEST: self_test,
    TaskKind.CREATE_DESKTOP: desktop_actions.create_desktop,
    TaskKind.RESIZE_DESKTOP: desktop_actions.resize_desktop,
    TaskKind.DELETE_DESKTOP: desktop_actions.delete_desktop,
    TaskKind.UNDEFINE_DESKTOP: desktop_actions.undefine_desktop,
    TaskKind.END_CPU_SESSION: desktop_actions.end_cpu_session,
    TaskKind.COPY_DISKS: disk_copying.copy_disks,
    TaskKind.ERASE_VOLUMES: disk_copying.erase_volumes,
    TaskKind.COPY_ISO: iso_copying.copy_iso,
    TaskKind.LEAVE_NODE: node_release.leave_node,
    TaskKind.COPY_IMAGE: image_copying.copy_image,
    TaskKind.SAVE_IMAGE: image_copying.save_image,
    TaskKind.DELETE_IMAGE: image_copying.delete_image,
    TaskKind.READ_POOLS: image_copying.read_pools,
    TaskKind.TELL_GUEST: desktop_actions.tell_guest,
    TaskKind.POWER_ON: desktop_actions.power_on,
    TaskKind.POWER_OFF: desktop_actions.power_off,
    TaskKind.FORCE_OFF: desktop_actions.force_off,
    TaskKind.ENABLE_PROFILE: card_changes.enable_profile,
    TaskKind.DELETE_PROFILE: card_changes.drain,
    TaskKind.REMOVE_CARD: card_changes.drain,
    TaskKind.MEASURE: measure,
    TaskKind.INSPECT: inspection.inspect,
}
