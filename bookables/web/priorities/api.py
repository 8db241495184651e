"""API routes for priority rules, and for which rule applies to each person."""

from dataclasses import asdict, replace

from apiflask import Schema
from marshmallow import fields

from bookables.core import max_lengths
from bookables.core.priorities import DEFAULT_FAMILY
from bookables.models.rules import Rule as RuleRow
from bookables.services.base import permissions
from bookables.services.changes.site_changes import site_change
from bookables.services.people import share_lists
from bookables.services.priorities import effective_rules, rules
from bookables.web.base.api_blueprints import api_blueprint
from bookables.web.base.api_schemas import (
    DryRun,
    Effects,
    Flag,
    Json,
    Paging,
    Share,
    list_of,
    next_url,
    number,
    single_page,
    text,
)
from bookables.web.base.security import actor

blueprint = api_blueprint("priorities", permissions.require_staff)


class RuleChange(Schema):
    name = text(max_lengths.NAME)
    description = text(max_lengths.DESCRIPTION, may_be_empty=True)
    family = text(max_lengths.NAME, data_key="rule")
    priority = number()
    forbid_time = number()
    max_time = number()
    max_items = number()
    start_now = Flag()
    cooldown = number()
    idle_minutes = number(allow_none=True)
    no_show_minutes = number(allow_none=True)
    no_gpu_minutes = number(allow_none=True)
    no_gpu_items = number()
    max_upcoming = number(allow_none=True)
    max_gpus = number(allow_none=True)
    weekly_hours = number(allow_none=True)
    days_ahead = number(allow_none=True)
    share = fields.Nested(Share)


class NewRule(RuleChange):
    name = text(max_lengths.NAME, required=True)


class Rule(RuleChange):
    id = fields.Integer()
    items_now = fields.Integer()
    items_by_day = fields.List(fields.Integer())


class SavedRule(Effects):
    rule = fields.Nested(Rule, allow_none=True)
    bookings_over_limit = fields.List(fields.Integer())


class Terms(Schema):
    """A rule's priority and limits."""

    id = fields.Integer()
    name = fields.String()
    priority = fields.Integer()
    forbid_time = fields.Integer()
    max_time = fields.Integer()
    max_items = fields.Integer()
    start_now = fields.Boolean()
    no_gpu_minutes = fields.Integer(allow_none=True)
    days_ahead = fields.Integer(attribute="quota.days_ahead", allow_none=True)


class Verdict(Schema):
    """Which rule applies to a person, the share that matched, and the rules that lost to it."""

    applies = fields.Nested(Terms, attribute="match.rule", allow_none=True)
    share = fields.String(attribute="match.share")
    lost = fields.List(fields.String(), attribute="match.lost")


class ComputedPriority(Verdict):
    username = fields.String()


class ComputedQuery(Paging):
    family = text(max_lengths.NAME, data_key="rule", load_default=DEFAULT_FAMILY)


def _rule_json(rule: RuleRow, use: dict[int, list[int]]) -> Json:
    now, *by_day = use[rule.id]
    extra = {"id": rule.id, "share": share_lists.names_of(rule.share_list.shares)}
    return asdict(rules.RuleDraft.of(rule)) | extra | {"items_now": now, "items_by_day": by_day}


def _save(rule_id: int | None, base: rules.RuleDraft, values: Json, dry_run: bool) -> Json:
    share = values.pop("share", None)
    draft = replace(base, **values)
    with site_change(actor(), dry_run=dry_run) as change:
        rule, _ = rules.save_rule(actor(), rule_id, draft, share)
    if dry_run:
        return vars(change) | {"rule": None}
    over = [booking.id for booking, _ in rules.bookings_over_limit(rule)]
    described = _rule_json(rule, rules.items_in_use())
    return vars(change) | {"rule": described, "bookings_over_limit": over}


@blueprint.get("/rules")
@blueprint.output(list_of(Rule))
def list_rules() -> Json:
    """List priority rules, with their items in use"""
    permissions.require_admin(actor())
    use = rules.items_in_use()
    return single_page([_rule_json(rule, use) for rule in rules.all_rules()])


@blueprint.post("/rules")
@blueprint.input(NewRule)
@blueprint.input(DryRun, location="query")
@blueprint.output(SavedRule, 201)
def create_rule(json_data: Json, query_data: Json) -> tuple[Json, int]:
    """Create a rule, and see who gains and loses"""
    dry_run = query_data["dry_run"]
    return _save(None, rules.RuleDraft(""), json_data, dry_run), 200 if dry_run else 201


@blueprint.get("/rules/<id:rule_id>")
@blueprint.output(Rule)
def get_rule(rule_id: int) -> Json:
    """Read a rule"""
    return _rule_json(rules.get_rule(actor(), rule_id), rules.items_in_use())


@blueprint.patch("/rules/<id:rule_id>")
@blueprint.input(RuleChange)
@blueprint.input(DryRun, location="query")
@blueprint.output(SavedRule)
def change_rule(rule_id: int, json_data: Json, query_data: Json) -> Json:
    """Change a rule, and see who gains and loses"""
    base = rules.RuleDraft.of(rules.get_rule(actor(), rule_id))
    return _save(rule_id, base, json_data, query_data["dry_run"])


@blueprint.delete("/rules/<id:rule_id>")
@blueprint.input(DryRun, location="query")
@blueprint.output(SavedRule)
def delete_rule(rule_id: int, query_data: Json) -> Json:
    """Delete a rule, and see who gains and loses"""
    with site_change(actor(), **query_data) as change:
        rules.delete_rule(actor(), rule_id)
    return vars(change) | {"rule": None}


@blueprint.get("/priorities")
@blueprint.input(ComputedQuery, location="query")
@blueprint.output(list_of(ComputedPriority))
def list_priorities(query_data: Json) -> Json:
    """The rule that really applies to each person, for one Rule"""
    family, after, limit = (query_data[key] for key in ("family", "after", "limit"))
    rows = [row for row in effective_rules.rules_by_user(actor(), family) if row[0].id > after]
    rows.sort(key=lambda row: row[0].id)
    items = [{"username": m.username, "match": match} for m, match in rows[:limit]]
    return {
        "items": items,
        "next": next_url(rows[limit - 1][0].id) if rows[limit:] else None,
    }
