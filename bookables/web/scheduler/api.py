"""API routes with which admins and managers list the scheduler's tasks, and retry them."""

from apiflask import Schema
from marshmallow import fields

from bookables.db import fetch_all
from bookables.models.set_aside import Duty
from bookables.models.tasks import Task as TaskRow
from bookables.models.tasks import TaskKind, TaskState
from bookables.services.base import isolation
from bookables.services.scheduler import task_admin
from bookables.web.admin.api.event_log import EventFilter
from bookables.web.base import shared_blueprints
from bookables.web.base.api_schemas import (
    Json,
    Time,
    filtered,
    list_of,
    page,
    single_page,
)
from bookables.web.base.formatting import zone
from bookables.web.base.security import actor

blueprint = shared_blueprints.OPERATIONS_API


class Task(Schema):
    id = fields.Integer()
    kind = fields.Enum(TaskKind, by_value=True)
    state = fields.Enum(TaskState, by_value=True)
    booking_id = fields.Integer(allow_none=True)
    desktop = fields.String(attribute="desktop.name")
    card_id = fields.Integer(allow_none=True)
    due = Time(attribute="due_at")
    attempts = fields.Function(task_admin.attempts, metadata={"type": "integer"})
    delay_seconds = fields.Function(task_admin.delay_seconds, metadata={"type": ["number", "null"]})
    action = fields.Function(task_admin.safe_action, metadata={"type": ["string", "null"]})
    error = fields.String(allow_none=True)
    note = fields.Function(
        lambda task: task_admin.note_of(task, zone()), metadata={"type": ["string", "null"]}
    )


class TaskFilter(EventFilter):
    kind = fields.Enum(TaskKind, by_value=True)
    state = fields.Enum(TaskState, by_value=True)


class SetAside(Schema):
    duty = fields.Enum(Duty, by_value=True)
    row = fields.Function(isolation.row_kind, metadata={"type": ["string", "null"]})
    row_id = fields.Integer()
    error = fields.String()
    since = Time(attribute="first_failed_at")


@blueprint.get("/set-aside")
@blueprint.output(list_of(SetAside))
def list_set_aside() -> Json:
    """List the rows on which background work has failed, and which are being tried again"""
    return single_page(isolation.visible_rows(actor()))


@blueprint.get("/tasks")
@blueprint.input(TaskFilter, location="query")
@blueprint.output(list_of(Task))
def list_tasks(query_data: Json) -> Json:
    """List the scheduler's tasks, coming and past"""
    conditions = {
        "kind": TaskRow.kind.__eq__,
        "state": TaskRow.state.__eq__,
        "booking_id": TaskRow.booking_id.__eq__,
        "since": TaskRow.due_at.__ge__,
        "until": TaskRow.due_at.__lt__,
        "q": lambda words: TaskRow.error.icontains(words, autoescape=True),
    }
    query = filtered(task_admin.visible_tasks(actor()), query_data, conditions)
    return page(query, TaskRow.id, query_data, fetch_all)


@blueprint.post("/tasks/<id:task_id>/run")
@blueprint.output(Task, 202)
def run_task(task_id: int) -> TaskRow:
    """Retry a task, or run a waiting one now, where its `action` says that is safe"""
    return task_admin.run_again(actor(), task_id)
