"""API routes for a person's own account, password, limits and tokens."""

from apiflask import Schema
from flask import request
from marshmallow import fields, validate

from bookables.core import max_lengths
from bookables.core.i18n import LANGUAGES
from bookables.db import fetch_all, writing
from bookables.models.people import ApiToken
from bookables.models.people import User as UserRow
from bookables.services.people import credentials, languages, users
from bookables.services.priorities import effective_rules
from bookables.web.base import shared_blueprints
from bookables.web.base.api_schemas import (
    Json,
    Paging,
    Time,
    list_of,
    page,
    single_page,
    text,
)
from bookables.web.base.security import actor
from bookables.web.people.api.users import Limits, User

blueprint = shared_blueprints.ACCOUNT_API


class AccountChange(Schema):
    timezone = text(max_lengths.TIMEZONE, allow_none=True)
    language = fields.String(allow_none=True, validate=validate.OneOf(list(LANGUAGES)))


class PasswordChange(Schema):
    current = text(max_lengths.PASSWORD, required=True)
    password = text(max_lengths.PASSWORD, required=True)


class Token(Schema):
    id = fields.Integer(dump_only=True)
    label = text(max_lengths.NAME, required=True)
    created_at = Time(dump_only=True)


class Secret(Schema):
    token = fields.String()


@blueprint.get("/me")
@blueprint.output(User)
def get_account() -> UserRow:
    """Read your account"""
    return actor()


@blueprint.patch("/me")
@blueprint.input(AccountChange)
@blueprint.output(User)
def change_account(json_data: Json) -> UserRow:
    """Set your time zone or language. Null follows the site's zone, or your browser's language."""
    with writing():
        if "timezone" in json_data:
            users.set_timezone(actor(), json_data["timezone"])
        if "language" in json_data:
            languages.choose(actor(), json_data["language"])
    return actor()


@blueprint.post("/me/password")
@blueprint.input(PasswordChange)
@blueprint.output({}, 204)
def change_password(json_data: Json) -> str:
    """Change your password"""
    address = request.remote_addr or ""
    credentials.change_password(actor(), json_data["current"], json_data["password"], address)
    return ""


@blueprint.get("/me/limits")
@blueprint.output(list_of(Limits))
def get_limits() -> Json:
    """Your limits, and what you have left"""
    return single_page(effective_rules.limits_of(actor()))


@blueprint.get("/me/tokens")
@blueprint.input(Paging, location="query")
@blueprint.output(list_of(Token))
def list_tokens(query_data: Json) -> Json:
    """List your API tokens"""
    return page(credentials.tokens_of(actor()), ApiToken.id, query_data, fetch_all)


@blueprint.post("/me/tokens")
@blueprint.input(Token)
@blueprint.output(Secret, 201)
def create_token(json_data: Json) -> Json:
    """Create an API token. It is shown only this once."""
    return {"token": credentials.create_tokens(actor(), [actor().username], json_data["label"])[0]}


@blueprint.delete("/me/tokens/<id:token_id>")
@blueprint.output({}, 204)
def revoke_token(token_id: int) -> str:
    """Revoke one of your API tokens"""
    credentials.revoke_token(actor(), token_id)
    return ""
