"""Admins' API routes for pinned plans and maintenance."""

from apiflask import Schema
from marshmallow import fields

from bookables.core import max_lengths
from bookables.core.spans import Span
from bookables.services.base import permissions
from bookables.services.changes.site_changes import site_change
from bookables.services.planning import plans, timeline
from bookables.web.base.api_blueprints import api_blueprint
from bookables.web.base.api_schemas import (
    DryRun,
    Effects,
    Json,
    Time,
    list_of,
    number,
    single_page,
    text,
)
from bookables.web.base.security import actor

blueprint = api_blueprint("planning", permissions.require_admin)


class Window(Schema):
    start = Time(data_key="from", required=True)
    end = Time(data_key="to", required=True)


class Plan(Schema):
    id = fields.Integer(attribute="plan_id", allow_none=True)
    card_id = fields.Integer(attribute="card.id")
    kind = fields.Enum(timeline.Kind, by_value=True)
    profile = fields.String(allow_none=True)
    start = Time(attribute="span.start")
    end = Time(attribute="span.end")
    booked = fields.Integer()
    offered = fields.Integer()
    note = fields.String()


class NewPlan(Schema):
    card_ids = fields.List(number(), required=True)
    profile = text(max_lengths.PROFILE, required=True, allow_none=True)
    start = Time(required=True)
    end = Time(required=True)
    note = text(max_lengths.NOTE, may_be_empty=True, load_default="")
    weekly_until = fields.Date(load_default=None)


class PlanChange(Schema):
    card_id = number()
    profile = text(max_lengths.PROFILE, allow_none=True)
    start = Time()
    end = Time()
    note = text(max_lengths.NOTE, may_be_empty=True)


class Planned(Effects):
    plan_ids = fields.List(fields.Integer())


class Deletion(DryRun):
    following = fields.Boolean(load_default=False)


@blueprint.get("/plans")
@blueprint.input(Window, location="query")
@blueprint.output(list_of(Plan))
def list_plans(query_data: Json) -> Json:
    """Pinned and automatic plans in a range"""
    return single_page(timeline.bars(actor(), Span(**query_data)))


@blueprint.post("/plans")
@blueprint.input(NewPlan)
@blueprint.input(DryRun, location="query")
@blueprint.output(Planned, 201)
def create_plans(json_data: Json, query_data: Json) -> tuple[Json, int]:
    """Pin a profile on cards, or with a null profile, block them"""
    span = Span(json_data.pop("start"), json_data.pop("end"))
    with site_change(actor(), **query_data) as change:
        made = plans.create(actor(), plans.PlanDraft(span=span, **json_data))
    return (
        (vars(change), 200) if query_data["dry_run"] else (vars(change) | {"plan_ids": made}, 201)
    )


@blueprint.patch("/plans/<id:plan_id>")
@blueprint.input(PlanChange)
@blueprint.input(DryRun, location="query")
@blueprint.output(Planned)
def change_plan(plan_id: int, json_data: Json, query_data: Json) -> Json:
    """Change a plan"""
    plan = plans.get_plan(actor(), plan_id)
    draft = plans.PlanDraft(
        card_ids=[json_data.get("card_id", plan.card_id)],
        profile=json_data.get("profile", plan.profile),
        span=Span(json_data.get("start", plan.starts_at), json_data.get("end", plan.ends_at)),
        note=json_data.get("note", plan.note),
    )
    with site_change(actor(), **query_data) as change:
        plans.change(actor(), plan_id, draft)
    return vars(change) | {"plan_ids": [plan_id]}


@blueprint.delete("/plans/<id:plan_id>")
@blueprint.input(Deletion, location="query")
@blueprint.output(Effects)
def delete_plan(plan_id: int, query_data: Json) -> Json:
    """Delete a plan, and with `following`, the later ones made with it"""
    with site_change(actor(), dry_run=query_data["dry_run"]) as change:
        plans.delete(actor(), plan_id, following=query_data["following"])
    return vars(change)
