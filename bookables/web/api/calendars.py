"""Closed days, calendar feeds and a person's choice of mail."""

from apiflask import Schema
from flask import request
from marshmallow import fields

from bookables.db import fetch_all
from bookables.models.closed_days import ClosedDay as ClosedDayRow
from bookables.models.deliveries import Topic
from bookables.models.feeds import Feed as FeedRow
from bookables.services.base import permissions, uploads
from bookables.services.notifications import mail
from bookables.services.series import calendar_feeds, closed_days, closed_days_import
from bookables.web.api.common import (
    DryRun,
    Json,
    Paging,
    Time,
    list_of,
    number,
    page,
    subject,
    text,
)
from bookables.web.feeds import address_of
from bookables.web.security import actor

blueprint = subject("calendars")


class ClosedDay(Schema):
    id = fields.Integer()
    day = fields.Date()
    name = fields.String()


class Closure(Schema):
    name = text(120, required=True)
    first = fields.Date(required=True)
    last = fields.Date()


class Closed(Schema):
    new = fields.Dict(fields.Date(), fields.String(), metadata={"description": "Names by date."})
    notes = fields.List(fields.String())


class Feed(Schema):
    id = fields.Integer()
    name = fields.String()
    course_id = fields.Integer(data_key="class_id", allow_none=True)
    created_at = Time()


class FeedAddress(Schema):
    url = fields.String()


class MailChoice(Schema):
    topics = fields.List(fields.Enum(Topic, by_value=True))
    reminder_minutes = number()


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


@blueprint.get("/me/feeds")
@blueprint.input(Paging, location="query")
@blueprint.output(list_of(Feed))
def list_feeds(query_data: Json) -> Json:
    """List your calendar feeds"""
    return page(calendar_feeds.feeds_of(actor()), FeedRow.id, query_data, fetch_all)


@blueprint.post("/me/feeds")
@blueprint.output(FeedAddress, 201)
def create_feed() -> Json:
    """Make an address for your bookings, in place of any earlier one. It is shown only once."""
    return {"url": address_of(calendar_feeds.create(actor()))}


@blueprint.post("/classes/<id:course_id>/feed")
@blueprint.output(FeedAddress, 201)
def create_class_feed(course_id: int) -> Json:
    """Make your own address for a class's dates, in place of any earlier one"""
    return {"url": address_of(calendar_feeds.create(actor(), course_id))}


@blueprint.delete("/me/feeds/<id:feed_id>")
@blueprint.output({}, 204)
def revoke_feed(feed_id: int) -> str:
    """Revoke a feed's address"""
    calendar_feeds.revoke(actor(), feed_id)
    return ""


@blueprint.get("/me/mail")
@blueprint.output(MailChoice)
def get_mail_choice() -> Json:
    """What you get mail about"""
    return _choice()


@blueprint.patch("/me/mail")
@blueprint.input(MailChoice)
@blueprint.output(MailChoice)
def change_mail_choice(json_data: Json) -> Json:
    """Choose what you get mail about"""
    mail.set_preferences(actor(), **_choice() | json_data)
    return _choice()


def _choice() -> Json:
    return {"topics": mail.topics_of(actor()), "reminder_minutes": actor().reminder_minutes}
