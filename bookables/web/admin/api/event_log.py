"""The API route with which admins and managers read the event log."""

from apiflask import Schema
from marshmallow import fields

from bookables.db import fetch_all
from bookables.models.notices_and_events import Event as EventRow
from bookables.services.base import events, wording
from bookables.web.base import shared_blueprints
from bookables.web.base.api_schemas import (
    Json,
    Period,
    Time,
    filtered,
    id_argument,
    list_of,
    page,
)
from bookables.web.base.formatting import zone
from bookables.web.base.message_fields import message_field, text_field
from bookables.web.base.security import actor

blueprint = shared_blueprints.OPERATIONS_API


class EventFilter(Period):
    booking_id = id_argument()


class Event(Schema):
    id = fields.Integer()
    at = Time()
    actor = fields.String(attribute="actor.username")
    about = fields.String(attribute="subject.username")
    booking_id = fields.Integer(allow_none=True)
    text = text_field()
    message = message_field()
    changes = fields.Function(
        lambda event: wording.word_changes(event.changes, zone()),
        metadata={
            "type": "object",
            "additionalProperties": {},
            "description": "The old and the new value, by field.",
        },
    )


@blueprint.get("/events")
@blueprint.input(EventFilter, location="query")
@blueprint.output(list_of(Event))
def list_events(query_data: Json) -> Json:
    """Who changed what, and when"""
    conditions = {
        "booking_id": EventRow.booking_id.__eq__,
        "since": EventRow.at.__ge__,
        "until": EventRow.at.__lt__,
        "q": events.mentioning,
    }
    query = filtered(events.visible_events(actor()), query_data, conditions)
    return page(query, EventRow.id, query_data, fetch_all)
