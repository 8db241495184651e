"""API routes with which admins and managers manage users, categories and groups."""

from typing import Any

from apiflask import Schema
from flask import Response
from marshmallow import fields

from bookables.core import max_lengths
from bookables.core.sharing import Role
from bookables.db import db, fetch_all
from bookables.models.people import Category, Group
from bookables.models.people import User as UserRow
from bookables.services.admin import user_deactivation
from bookables.services.base import permissions
from bookables.services.changes.site_changes import site_change
from bookables.services.people import categories_and_groups, credentials, users
from bookables.services.priorities import effective_rules
from bookables.web.base.api_blueprints import api_blueprint
from bookables.web.base.api_schemas import (
    DryRun,
    Effects,
    Flag,
    Json,
    Paging,
    Search,
    filtered,
    list_of,
    page,
    single_page,
    text,
    with_effects,
)
from bookables.web.base.security import actor
from bookables.web.priorities.api import Verdict

blueprint = api_blueprint("people", permissions.require_staff)

_DRY_RUN_RESPONSE: Any = {
    "description": "What a dry run found",
    "content": {"application/json": {"schema": Effects}},
}


class Details(Schema):
    name = text(max_lengths.DISPLAY_NAME, may_be_empty=True)
    email = text(max_lengths.EMAIL, may_be_empty=True)
    role = fields.Enum(Role, by_value=True)
    category = text(max_lengths.NAME)
    groups = fields.List(text(max_lengths.NAME))


class NewUser(Details):
    username = text(max_lengths.NAME, required=True)


class UserChange(Details):
    active = Flag()


class User(Schema):
    id = fields.Integer()
    username = fields.String()
    name = fields.String()
    email = fields.String()
    role = fields.Enum(Role, by_value=True)
    category = fields.String(attribute="category.name")
    groups = fields.Function(
        lambda user: [group.name for group in user.groups],
        metadata={"type": "array", "items": {"type": "string"}},
    )
    timezone = fields.String(allow_none=True)
    language = fields.String(allow_none=True)
    active = fields.Boolean()
    campus_issuer = fields.String(attribute="identity.issuer", dump_default=None, allow_none=True)
    awaits_identity = fields.Boolean(data_key="campus_expected")


class UserFilter(Search):
    role = fields.Enum(Role, by_value=True)
    category = text(max_lengths.NAME)
    group = text(max_lengths.NAME)


class Allowance(Schema):
    name = fields.String()
    limit = fields.Integer()
    used = fields.Float()
    left = fields.Float()


class Limits(Verdict):
    """The rule that applies to a person in one family of rules, and what is left of its quotas."""

    family = fields.String(data_key="rule")
    profiles = fields.Function(
        lambda limits: [resource.profile for resource in limits.open_resources],
        metadata={"type": "array", "items": {"type": "string"}},
    )
    allowances = fields.List(fields.Nested(Allowance))


class Password(Schema):
    password = fields.String()


class Circle(Schema):
    """A category or a group."""

    id = fields.Integer(dump_only=True)
    name = text(max_lengths.NAME, required=True)
    members = fields.Integer(dump_only=True)


@blueprint.get("/users")
@blueprint.input(UserFilter, location="query")
@blueprint.output(list_of(User))
def list_users(query_data: Json) -> Json:
    """List people"""
    conditions = {
        "q": lambda words: (UserRow.username + " " + UserRow.name).icontains(
            words, autoescape=True
        ),
        "role": UserRow.role.__eq__,
        "category": lambda name: UserRow.category.has(Category.name == name),
        "group": lambda name: UserRow.groups.any(Group.name == name),
    }
    query = filtered(users.visible(actor()), query_data, conditions)
    return page(query, UserRow.id, query_data, fetch_all)


@blueprint.post("/users")
@blueprint.input(NewUser)
@blueprint.output(User, 201)
def create_user(json_data: Json) -> UserRow:
    """Add a person"""
    return users.create_user(actor(), users.UserDraft(**json_data))


@blueprint.get("/users/<id:user_id>")
@blueprint.output(User)
def get_user(user_id: int) -> UserRow:
    """Read a person"""
    return users.get_visible(actor(), user_id)


@blueprint.patch("/users/<id:user_id>")
@blueprint.input(UserChange)
@blueprint.input(DryRun, location="query")
@blueprint.output(Effects)
def change_user(user_id: int, json_data: Json, query_data: Json) -> Json:
    """Change or deactivate a person"""
    active = json_data.pop("active", None)
    with site_change(actor(), **query_data) as change:
        username = users.get_visible(actor(), user_id).username
        users.save_user(actor(), users.UserDraft(username, **json_data))
        if active is not None:
            user_deactivation.set_active(actor(), user_id, active)
    return vars(change)


@blueprint.post("/users/<id:user_id>/password")
@blueprint.output(Password)
def reset_password(user_id: int) -> Json:
    """Give a person a new password"""
    return {"password": credentials.reset_password(actor(), users.get_visible(actor(), user_id))}


@blueprint.get("/users/<id:user_id>/limits")
@blueprint.output(list_of(Limits))
def get_user_limits(user_id: int) -> Json:
    """The rules that apply to a person, why, and what they have left"""
    return single_page(effective_rules.limits_of(users.get_visible(actor(), user_id)))


def _add_category_or_group_routes(kind: str) -> None:
    """Adds the four routes under /categories or under /groups."""
    model = categories_and_groups.KINDS[kind]

    @blueprint.get(f"/{kind}", endpoint=f"list_{kind}")
    @blueprint.input(Paging, location="query")
    @blueprint.output(list_of(Circle))
    @blueprint.doc(summary=f"List {kind}")
    def list_all(query_data: Json) -> Json:
        query = categories_and_groups.listing(actor(), model)
        return page(query, model.id, query_data, lambda part: db.session.execute(part).all())

    @blueprint.post(f"/{kind}", endpoint=f"add_to_{kind}")
    @blueprint.input(Circle)
    @blueprint.output(Circle, 201)
    @blueprint.doc(summary=f"Add to the {kind}")
    def create(json_data: Json) -> categories_and_groups.CategoryOrGroup:
        return categories_and_groups.save_category_or_group(actor(), model, None, json_data["name"])

    @blueprint.patch(f"/{kind}/<id:circle_id>", endpoint=f"rename_in_{kind}")
    @blueprint.input(Circle)
    @blueprint.output(Circle)
    @blueprint.doc(summary=f"Rename one of the {kind}")
    def rename(circle_id: int, json_data: Json) -> categories_and_groups.CategoryOrGroup:
        return categories_and_groups.save_category_or_group(
            actor(), model, circle_id, json_data["name"]
        )

    @blueprint.delete(f"/{kind}/<id:circle_id>", endpoint=f"delete_from_{kind}")
    @blueprint.input(DryRun, location="query")
    @blueprint.output({}, 204)
    @blueprint.doc(summary=f"Delete one of the {kind}", responses={200: _DRY_RUN_RESPONSE})
    def delete(circle_id: int, query_data: Json) -> Response | str:
        with site_change(actor(), **query_data) as change:
            categories_and_groups.delete_category_or_group(actor(), model, circle_id)
        return with_effects({}, change) if query_data["dry_run"] else ""


for _kind in categories_and_groups.KINDS:
    _add_category_or_group_routes(_kind)
