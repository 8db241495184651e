"""The scheduler's tasks, as admins see and prod them."""

from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import contains_eager, joinedload

from bookables import clock
from bookables.db import db, writing
from bookables.errors import Conflict, NotFound
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.services.base import events, permissions, task_schedule

LABELS = {
    TaskKind.PREPARE: "Create vGPU",
    TaskKind.RELEASE: "Remove vGPU",
    TaskKind.INSPECT: "Inspect host",
    TaskKind.MEASURE: "Measure use",
}
RECURRING = (TaskKind.READ_POOLS, TaskKind.INSPECT, TaskKind.MEASURE)


class Action(StrEnum):
    RETRY = "retry"
    RUN_NOW = "run_now"


def label_of(kind: TaskKind) -> str:
    return LABELS.get(kind) or kind.replace("_", " ").capitalize()


def visible(actor: User) -> Select[Task]:
    permissions.require_staff(actor)
    related = (contains_eager(Task.desktop), joinedload(Task.card), joinedload(Task.node))
    query = select(Task).outerjoin(Task.desktop).options(*related)
    return query.where(permissions.visible_to(actor, Desktop.owner_id))


def attempts(task: Task) -> int:
    return task.failures + (task.state in (TaskState.DONE, TaskState.FAILED))


def delay_seconds(task: Task) -> float | None:
    """From when it was due until it first acted, or until now if it has yet to."""
    if task.kind in RECURRING or task.state is TaskState.SKIPPED:
        return None
    acted = task.began_at or task.finished_at
    if acted is None and task.due_at > clock.now():
        return None
    return round(max(0, ((acted or clock.now()) - task.due_at).total_seconds()), 1)


def safe_action(task: Task) -> Action | None:
    """Nothing runs ahead of its time, and an owner's failed wish is theirs to repeat."""
    if task.state is TaskState.FAILED:
        return None if task.kind in task_schedule.POWER else Action.RETRY
    if task.state is not TaskState.PENDING or task.due_at > clock.now():
        return None
    return Action.RETRY if task.error else Action.RUN_NOW


def run_again(actor: User, task_id: int) -> Task:
    with writing():
        task = db.session.scalar(visible(actor).where(Task.id == task_id))
        if task is None:
            raise NotFound("There is no such task.")
        if safe_action(task) is None:
            raise Conflict("This task is not due, or is over, so it cannot be run now.")
        task.state, task.run_at, task.finished_at = TaskState.PENDING, clock.now(), None
        task_schedule.wake_after_commit()
        events.log(
            actor, f"Ran the task “{label_of(task.kind)}” ahead of its next try", task.booking
        )
        return task


def delay_in_sql() -> ColumnElement[Any]:
    """Sorts as `delay_seconds` does, for tasks that have acted."""
    acted = func.coalesce(Task.began_at, Task.finished_at, Task.due_at)
    if db.engine.dialect.name == "sqlite":
        return func.julianday(acted) - func.julianday(Task.due_at)
    return acted - Task.due_at
