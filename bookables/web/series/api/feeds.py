"""API routes for the addresses of a person's calendar feeds."""

from apiflask import Schema
from marshmallow import fields

from bookables.db import fetch_all
from bookables.models.feeds import Feed as FeedRow
from bookables.services.series import calendar_feeds
from bookables.web.base import shared_blueprints
from bookables.web.base.api_schemas import Json, Paging, Time, list_of, page
from bookables.web.base.security import actor
from bookables.web.series.pages.feeds import feed_url

blueprint = shared_blueprints.CALENDARS_API


class Feed(Schema):
    id = fields.Integer()
    name = fields.String()
    course_id = fields.Integer(data_key="class_id", allow_none=True)
    created_at = Time()


class FeedAddress(Schema):
    url = fields.String()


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
    return {"url": feed_url(calendar_feeds.create(actor()))}


@blueprint.post("/classes/<id:course_id>/feed")
@blueprint.output(FeedAddress, 201)
def create_class_feed(course_id: int) -> Json:
    """Make your own address for a class's dates, in place of any earlier one"""
    return {"url": feed_url(calendar_feeds.create(actor(), course_id))}


@blueprint.delete("/me/feeds/<id:feed_id>")
@blueprint.output({}, 204)
def revoke_feed(feed_id: int) -> str:
    """Revoke a feed's address"""
    calendar_feeds.revoke(actor(), feed_id)
    return ""
