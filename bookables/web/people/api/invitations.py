"""API routes with which admins and managers invite the people who cannot sign in yet."""

from apiflask import Schema
from flask import request
from marshmallow import fields, validate

from bookables.core import max_lengths
from bookables.core.i18n import LANGUAGES
from bookables.db import fetch_rows
from bookables.models.people import User
from bookables.services.base import permissions
from bookables.services.people import invitations
from bookables.services.people.invitations import InvitationState, Selection
from bookables.web.base.api_blueprints import api_blueprint
from bookables.web.base.api_schemas import Flag, Json, Search, Time, list_of, page, text
from bookables.web.base.security import actor

blueprint = api_blueprint("invitations", permissions.require_staff)


class Invitee(Schema):
    """A person who cannot sign in yet."""

    id = fields.Integer()
    username = fields.String()
    name = fields.String()
    email = fields.String()
    category = fields.String()
    state = fields.String(validate=validate.OneOf(list(InvitationState)))
    invited_at = Time(allow_none=True)
    expires_at = Time(allow_none=True)


class InviteeFilter(Search):
    category = text(max_lengths.NAME)
    group = text(max_lengths.NAME)
    state = fields.Enum(InvitationState, by_value=True)


class Invitees(Schema):
    """Whom to invite. With none of these fields, it is everyone who has no working invitation."""

    usernames = fields.List(
        text(max_lengths.NAME), validate=validate.Length(1, invitations.MOST_AT_ONCE)
    )
    category = text(max_lengths.NAME)
    group = text(max_lengths.NAME)
    without_address = Flag()
    again = Flag(metadata={"description": "Also replace the invitations that still work."})
    language = fields.String(validate=validate.OneOf(list(LANGUAGES)))


class Invited(Schema):
    usernames = fields.List(fields.String())


class InvitationLink(Schema):
    username = fields.String()
    name = fields.String()
    email = fields.String()
    url = fields.String()
    expires_at = Time()


class InvitationLinks(Schema):
    links = fields.List(fields.Nested(InvitationLink))


@blueprint.get("/invitations")
@blueprint.input(InviteeFilter, location="query")
@blueprint.output(list_of(Invitee))
def list_invitees(query_data: Json) -> Json:
    """List the people who cannot sign in yet, and their invitations"""
    chosen = {key: query_data.get(key, "") for key in ("q", "category", "group", "state")}
    return page(invitations.waiting(actor(), Selection(**chosen)), User.id, query_data, fetch_rows)


@blueprint.post("/invitations")
@blueprint.input(Invitees)
@blueprint.output(Invited, 202)
def send_invitations(json_data: Json) -> Json:
    """Invite people by mail"""
    language = json_data.pop("language", actor().mail_language)
    return {"usernames": invitations.send(actor(), Selection(**json_data), language)}


@blueprint.post("/invitations/links")
@blueprint.input(Invitees)
@blueprint.output(InvitationLinks, 201)
def make_links(json_data: Json) -> Json:
    """Make invitation links to pass on yourself. They are shown only this once."""
    language = json_data.pop("language", actor().mail_language)
    selection = Selection(**json_data)
    return {"links": invitations.make_links(actor(), selection, language, request.url_root)}
