"""Tasks, the event log, health and the site's settings."""

from apiflask import Schema
from marshmallow import fields

from bookables.db import fetch_all
from bookables.models.records import Event as EventRow
from bookables.models.site import Site
from bookables.models.tasks import Task as TaskRow
from bookables.models.tasks import TaskKind, TaskState
from bookables.services.admin.site_settings import change_settings
from bookables.services.base import events, permissions, site
from bookables.services.monitoring import site_health
from bookables.services.scheduler import task_admin
from bookables.web.api.common import (
    Flag,
    Json,
    Period,
    Time,
    id_argument,
    list_of,
    narrowed,
    number,
    page,
    subject,
    text,
    whole_list,
)
from bookables.web.security import actor

blueprint = subject("operations", permissions.require_staff)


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
    note = fields.String(allow_none=True)


class EventFilter(Period):
    booking_id = id_argument()


class TaskFilter(EventFilter):
    kind = fields.Enum(TaskKind, by_value=True)
    state = fields.Enum(TaskState, by_value=True)


class Event(Schema):
    id = fields.Integer()
    at = Time()
    actor = fields.String(attribute="actor.username")
    booking_id = fields.Integer(allow_none=True)
    text = fields.String()
    changes = fields.Dict(metadata={"description": "The old and the new value, by field."})


class Outage(Schema):
    part = fields.String()
    text = fields.String()


class Settings(Schema):
    timezone = text(64)
    allow_short_notice = Flag()
    grace_seconds = number()
    protected_minutes = number()
    changeover_minutes = number()
    host_reserve_mib = number()
    fatal_xids = text(500, may_be_empty=True)
    application_xids = text(500, may_be_empty=True)
    sample_days = number()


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
    query = narrowed(task_admin.visible(actor()), query_data, conditions)
    return page(query, TaskRow.id, query_data, fetch_all)


@blueprint.post("/tasks/<id:task_id>/run")
@blueprint.output(Task, 202)
def run_task(task_id: int) -> TaskRow:
    """Retry a task, or run a waiting one now, where its `action` says that is safe"""
    return task_admin.run_again(actor(), task_id)


@blueprint.get("/events")
@blueprint.input(EventFilter, location="query")
@blueprint.output(list_of(Event))
def list_events(query_data: Json) -> Json:
    """Who changed what, and when"""
    conditions = {
        "booking_id": EventRow.booking_id.__eq__,
        "since": EventRow.at.__ge__,
        "until": EventRow.at.__lt__,
        "q": lambda words: EventRow.text.icontains(words, autoescape=True),
    }
    query = narrowed(events.events(actor()), query_data, conditions)
    return page(query, EventRow.id, query_data, fetch_all)


@blueprint.get("/outages")
@blueprint.output(list_of(Outage))
def list_outages() -> Json:
    """What is down just now: Redis, the scheduler, the workers or a host"""
    return whole_list(site_health.problems())


@blueprint.get("/settings")
@blueprint.output(Settings)
def get_settings() -> Site:
    """Read the site's settings"""
    permissions.require_admin(actor())
    return site.get_site()


@blueprint.patch("/settings")
@blueprint.input(Settings)
@blueprint.output(Settings)
def update_settings(json_data: Json) -> Site:
    """Change the site's settings"""
    change_settings(actor(), json_data)
    return site.get_site()
