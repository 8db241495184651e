"""Lists tasks for admins, and lets them run a task again."""

from datetime import tzinfo
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import contains_eager, joinedload

from bookables import clock
from bookables.core.messages import Message
from bookables.db import db, writing
from bookables.errors import Conflict, NotFound
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.services.base import events, permissions, task_schedule, wording

# The names shown for kinds of task, where the kind's own name would be unclear.
LABELS = {
    TaskKind.PREPARE: "Create vGPU",
    TaskKind.RELEASE: "Remove vGPU",
    TaskKind.COPY_ISO: "Copy ISO",
    TaskKind.END_CPU_SESSION: "End run without a GPU",
    TaskKind.SELF_TEST: "Self-test",
    TaskKind.INSPECT: "Inspect node",
    TaskKind.MEASURE: "Measure use",
}
# A task of these kinds stays pending, and runs again and again.
RECURRING_KINDS = (TaskKind.READ_POOLS, TaskKind.INSPECT, TaskKind.MEASURE)


class Action(StrEnum):
    """What an admin can do to a task."""

    RETRY = "retry"
    RUN_NOW = "run_now"


def label_of(kind: TaskKind) -> str:
    return LABELS.get(kind) or kind.replace("_", " ").capitalize()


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
    return wording.word(task.message, zone) if task.message else task.note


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
            raise NotFound("There is no such task.")
        if safe_action(task) is None:
            raise Conflict("This task is not due, or is over, so it cannot be run now.")
        task.state, task.run_at, task.finished_at = TaskState.PENDING, clock.now(), None
        task_schedule.wake_after_commit()
        booking, label = task.booking, label_of(task.kind)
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
