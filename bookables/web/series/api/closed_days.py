"""API routes for closed days, which a series skips."""

from apiflask import Schema
from flask import request
from marshmallow import fields

from bookables.core import max_lengths
from bookables.db import fetch_all
from bookables.models.closed_days import ClosedDay as ClosedDayRow
from bookables.services.base import permissions, uploads
from bookables.services.series import closed_days, closed_days_import
from bookables.web.base import shared_blueprints
from bookables.web.base.api_schemas import DryRun, Json, Paging, list_of, page, text
from bookables.web.base.security import actor

blueprint = shared_blueprints.CALENDARS_API


class ClosedDay(Schema):
    id = fields.Integer()
    day = fields.Date()
    name = fields.String()


class Closure(Schema):
    name = text(max_lengths.DISPLAY_NAME, required=True)
    first = fields.Date(required=True)
    last = fields.Date()


class Closed(Schema):
    new = fields.Dict(fields.Date(), fields.String(), metadata={"description": "Names by date."})
    notes = fields.List(fields.String())


@blueprint.get("/closed-days")
@blueprint.input(Paging, location="query")
@blueprint.output(list_of(ClosedDay))
def list_closed_days(query_data: Json) -> Json:
    """List the days that a series skips"""
    return page(closed_days.listing(), ClosedDayRow.id, query_data, fetch_all)


@blueprint.post("/closed-days")
@blueprint.input(Closure)
@blueprint.output(Closed, 201)
def close_days(json_data: Json) -> Json:
    """Close one day, or several in a row"""
    return {"new": closed_days.close(actor(), **json_data), "notes": []}


@blueprint.post("/closed-days/import")
@blueprint.input(DryRun, location="query")
@blueprint.output(Closed)
def import_closed_days(query_data: Json) -> Json:
    """Close the days of an .ics file, sent as the body"""
    permissions.require_admin(actor())
    holidays = closed_days_import.read_holidays(uploads.read(request.stream))
    new = closed_days.close_all(actor(), holidays.days, **query_data)
    return {"new": new, "notes": holidays.notes}


@blueprint.delete("/closed-days/<id:closed_day_id>")
@blueprint.output({}, 204)
def reopen_day(closed_day_id: int) -> str:
    """Open a closed day"""
    closed_days.reopen(actor(), closed_day_id)
    return ""
