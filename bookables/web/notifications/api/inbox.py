"""API routes for a person's notices."""

from apiflask import Schema
from marshmallow import fields

from bookables.db import fetch_all
from bookables.models.notices_and_events import Notice as NoticeRow
from bookables.services.base import events
from bookables.web.base import shared_blueprints
from bookables.web.base.api_schemas import (
    Json,
    Paging,
    Time,
    list_of,
    number,
    page,
)
from bookables.web.base.message_fields import message_field, text_field
from bookables.web.base.security import actor

blueprint = shared_blueprints.ACCOUNT_API


class Notice(Schema):
    id = fields.Integer()
    kind = fields.String()
    text = text_field()
    message = message_field()
    booking_id = fields.Integer(allow_none=True)
    created_at = Time()
    read_at = Time(allow_none=True)


class Reading(Schema):
    """The id of the newest notice to mark as read."""

    up_to_id = number(required=True)


@blueprint.get("/notices")
@blueprint.input(Paging, location="query")
@blueprint.output(list_of(Notice))
def list_notices(query_data: Json) -> Json:
    """Read your inbox"""
    return page(events.inbox(actor()), NoticeRow.id, query_data, fetch_all)


@blueprint.post("/notices/read")
@blueprint.input(Reading)
@blueprint.output({}, 204)
def mark_notices_read(json_data: Json) -> str:
    """Mark your notices as read, up to and including an id"""
    events.mark_read(actor(), json_data["up_to_id"])
    return ""
