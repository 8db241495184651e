"""Lists tasks for admins, and lets them run a task again."""

from datetime import tzinfo
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import contains_eager, joinedload

from bookables import clock
from bookables.core.i18n import N_, _, translate
from bookables.core.messages import Message
from bookables.db import db, writing
from bookables.errors import Conflict, NotFound
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.services.base import events, permissions, task_schedule, wording

LABELS = {
    TaskKind.FORCE_OFF: N_("Force off"),
    TaskKind.POWER_OFF: N_("Power off"),
    TaskKind.END_CPU_SESSION: N_("End run without a GPU"),
    TaskKind.STOP: N_("Stop"),
    TaskKind.DETACH: N_("Detach"),
    TaskKind.RELEASE: N_("Remove vGPU"),
    TaskKind.SWEEP: N_("Sweep"),
    TaskKind.SELF_TEST: N_("Self-test"),
    TaskKind.UNDEFINE_DESKTOP: N_("Undefine desktop"),
    TaskKind.DELETE_DESKTOP: N_("Delete desktop"),
    TaskKind.LEAVE_NODE: N_("Leave node"),
    TaskKind.DELETE_IMAGE: N_("Delete image"),
    TaskKind.SAVE_IMAGE: N_("Save image"),
    TaskKind.COPY_IMAGE: N_("Copy image"),
    TaskKind.COPY_ISO: N_("Copy ISO"),
    TaskKind.CREATE_DESKTOP: N_("Create desktop"),
    TaskKind.RESIZE_DESKTOP: N_("Resize desktop"),
    TaskKind.COPY_DISKS: N_("Copy disks"),
    TaskKind.ERASE_VOLUMES: N_("Erase volumes"),
    TaskKind.CHECK_SEAT: N_("Check seat"),
    TaskKind.PREPARE: N_("Create vGPU"),
    TaskKind.ATTACH: N_("Attach"),
    TaskKind.START: N_("Start"),
    TaskKind.POWER_ON: N_("Power on"),
    TaskKind.WARN: N_("Warn"),
    TaskKind.RUN_COMMAND: N_("Run command"),
    TaskKind.TELL_GUEST: N_("Tell guest"),
    TaskKind.NOTIFY: N_("Notify"),
    TaskKind.ENABLE_PROFILE: N_("Enable profile"),
    TaskKind.DELETE_PROFILE: N_("Delete profile"),
    TaskKind.REMOVE_CARD: N_("Remove card"),
    TaskKind.READ_POOLS: N_("Read pools"),
    TaskKind.INSPECT: N_("Inspect node"),
    TaskKind.MEASURE: N_("Measure use"),
}
# A task of these kinds stays pending, and runs again and again.
RECURRING_KINDS = (TaskKind.READ_POOLS, TaskKind.INSPECT, TaskKind.MEASURE)


class Action(StrEnum):
    """What an admin can do to a task."""

    RETRY = "retry"
    RUN_NOW = "run_now"


def label_of(kind: TaskKind) -> str:
    return translate(LABELS[kind])


def visible_tasks(actor: User) -> Select[Task]:
    """A query for the tasks that the actor may see."""
    permissions.require_staff(actor)
    related = (contains_eager(Task.desktop), joinedload(Task.card), joinedload(Task.node))
    query = select(Task).outerjoin(Task.desktop).options(*related)
    if actor.is_admin:
        return query
    # A desktop can change hands. The tasks of its earlier bookings tell of its former owner.
    own_booking = Task.booking.has(permissions.visible_to(actor, Booking.owner_id))
    return query.where(
        permissions.visible_to(actor, Desktop.owner_id), Task.booking_id.is_(None) | own_booking
    )


def note_of(task: Task, zone: tzinfo) -> str | None:
    return wording.word(task.message, zone) if task.message else task.note and translate(task.note)


def attempts(task: Task) -> int:
    """Counts the failed tries, and the try that finished the task."""
    return task.failures + (task.state in (TaskState.DONE, TaskState.FAILED))


def delay_seconds(task: Task) -> float | None:
    """How late the task first acted, or how late it is now if it has not acted yet.

    Returns None for a task that is recurring, skipped or not yet due.
    """
    if task.kind in RECURRING_KINDS or task.state is TaskState.SKIPPED:
        return None
    acted = task.began_at or task.finished_at
    if acted is None and task.due_at > clock.now():
        return None
    return round(max(0, ((acted or clock.now()) - task.due_at).total_seconds()), 1)


def safe_action(task: Task) -> Action | None:
    """What an admin may do to the task now, if anything.

    No task may run before it is due. If powering a desktop on or off has failed, its owner decides
    whether to try again.
    """
    if task.state is TaskState.FAILED:
        return None if task.kind in task_schedule.POWER_KINDS else Action.RETRY
    if task.state is not TaskState.PENDING or task.due_at > clock.now():
        return None
    return Action.RETRY if task.error else Action.RUN_NOW


def run_again(actor: User, task_id: int) -> Task:
    """Makes a waiting or failed task run now."""
    with writing():
        task = db.session.scalar(visible_tasks(actor).where(Task.id == task_id))
        if task is None:
            raise NotFound(_("There is no such task."))
        if safe_action(task) is None:
            raise Conflict(_("This task is not due, or is over, so it cannot be run now."))
        task.state, task.run_at, task.finished_at = TaskState.PENDING, clock.now(), None
        task_schedule.wake_after_commit()
        booking, label = task.booking, LABELS[task.kind]
        if booking:
            event = events.booking_message("booking_event.task_rerun", booking, task=label)
        else:
            event = Message("site_event.task_rerun", task=label)
        events.log(actor, event, booking, about=task.desktop.owner if task.desktop else None)
        return task


def delay_in_sql() -> ColumnElement[Any]:
    """An SQL expression that sorts as `delay_seconds` does, for tasks that have acted."""
    acted = func.coalesce(Task.began_at, Task.finished_at, Task.due_at)
    if db.engine.dialect.name == "sqlite":
        return func.julianday(acted) - func.julianday(Task.due_at)
    return acted - Task.due_at
