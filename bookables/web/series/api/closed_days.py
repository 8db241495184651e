"""API routes for closed days, which a series skips."""

from apiflask import Schema
from flask import request
from marshmallow import fields

from bookables.core import max_lengths
from bookables.db import fetch_all
from bookables.models.closed_days import ClosedDay as ClosedDayRow
from bookables.services.base import permissions, uploads
from bookables.services.series import closed_days, closed_days_import
from bookables.services.series.closed_days_import import Holidays, SkipCause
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


class EventChoice(DryRun):
    event = fields.List(
        text(max_lengths.DISPLAY_NAME),
        metadata={"description": "The name or number of an event to close. Without any, all are."},
    )


class CalendarEvent(Schema):
    number = fields.Integer()
    name = fields.String()
    days = fields.List(fields.Date())
    chosen = fields.Boolean()
    booked_dates = fields.Integer(metadata={"description": "Dates of series that stay booked."})


class SkippedEvent(Schema):
    name = fields.String()
    day = fields.Date(allow_none=True)
    cause = fields.Enum(SkipCause, by_value=True)
    reason = fields.String()


class Closed(Schema):
    new = fields.Dict(fields.Date(), fields.String(), metadata={"description": "Names by date."})
    notes = fields.List(fields.String())
    # Only the answer to an import has these two.
    events = fields.List(fields.Nested(CalendarEvent))
    skipped = fields.List(fields.Nested(SkippedEvent))


class DayRange(DryRun):
    first = fields.Date(required=True)
    last = fields.Date(required=True)


class Reopened(Schema):
    opened = fields.Dict(fields.Date(), fields.String(), metadata={"description": "Names by date."})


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
@blueprint.input(EventChoice, location="query")
@blueprint.output(Closed)
def import_closed_days(query_data: Json) -> Json:
    """Close the days of an .ics file, sent as the body"""
    permissions.require_admin(actor())
    holidays = closed_days_import.read_holidays(uploads.read(request.stream))
    chosen, booked = holidays.chosen(query_data.get("event")), closed_days.booked_dates()
    days, numbers = closed_days_import.days_of(chosen), {event.number for event in chosen}
    events = [
        vars(event)
        | {"chosen": event.number in numbers, "booked_dates": sum(booked[d] for d in event.days)}
        for event in holidays.events
    ]
    new = closed_days.close_all(actor(), days, dry_run=query_data["dry_run"])
    return {"new": new, "notes": _notes(holidays), "events": events, "skipped": holidays.skipped}


@blueprint.delete("/closed-days")
@blueprint.input(DayRange, location="query")
@blueprint.output(Reopened)
def reopen_days(query_data: Json) -> Json:
    """Open every closed day from the first to the last"""
    return {"opened": closed_days.reopen_range(actor(), **query_data)}


@blueprint.delete("/closed-days/<id:closed_day_id>")
@blueprint.output({}, 204)
def reopen_day(closed_day_id: int) -> str:
    """Open a closed day"""
    closed_days.reopen(actor(), closed_day_id)
    return ""


def _notes(holidays: Holidays) -> list[str]:
    timed = [event.name for event in holidays.skipped if event.cause is SkipCause.TIMED]
    unusable = [event for event in holidays.skipped if event.cause is SkipCause.UNUSABLE]
    notes = [*holidays.notes, *(f"“{e.name}” is left out. {e.reason}" for e in unusable[:10])]
    if timed:
        left_out = "Events that do not last a whole day are left out"
        notes.append(f"{left_out}: {len(timed)}, such as “{timed[0]}”.")
    return notes
