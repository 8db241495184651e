"""Admins' API routes for the utilization of cards, and for seat-hours."""

from apiflask import Schema
from marshmallow import fields

from bookables.core.spans import Span
from bookables.services.base import permissions
from bookables.services.monitoring import card_status, floating_gain, seat_hours, utilization
from bookables.services.monitoring.groupings import Grouping
from bookables.web.base.api_blueprints import api_blueprint
from bookables.web.base.api_schemas import Json, Time, list_of, single_page
from bookables.web.base.security import actor

blueprint = api_blueprint("capacity", permissions.require_admin)


class Range(Schema):
    start = Time(data_key="from", required=True)
    end = Time(data_key="to", required=True)


class HoursQuery(Range):
    by = fields.Enum(Grouping, by_value=True, load_default=Grouping.CATEGORY)


class ModelSeries(Schema):
    model = fields.String()
    simulated = fields.Boolean()
    held = fields.List(fields.Float(allow_none=True))
    available = fields.List(fields.Float(allow_none=True))


class Utilization(Schema):
    times = fields.List(fields.Integer(), metadata={"description": "In POSIX seconds."})
    step_seconds = fields.Integer()
    series = fields.List(fields.Nested(ModelSeries))


class CardUse(Schema):
    id = fields.Integer(attribute="card.id")
    node = fields.String(attribute="card.node.name")
    model = fields.String(attribute="card.model")
    use = fields.Enum(card_status.Use, by_value=True)
    reason = fields.String(allow_none=True)


class Hours(Schema):
    name = fields.String()
    booked = fields.Float()
    attached = fields.Float()
    measured = fields.Float()
    busy = fields.Float(allow_none=True)
    refused = fields.Float()
    refusals = fields.Integer()


class FloatingTotals(Schema):
    bookings = fields.Integer()
    card_hours = fields.Float()


class FloatingGain(Schema):
    floating = fields.Nested(FloatingTotals)
    later = fields.Nested(FloatingTotals)


@blueprint.get("/capacity/utilization")
@blueprint.input(Range, location="query")
@blueprint.output(Utilization)
def get_utilization(query_data: Json) -> utilization.Chart:
    """Read the cards held and available over time, by model"""
    return utilization.chart(actor(), Span(**query_data))


@blueprint.get("/capacity/cards")
@blueprint.output(list_of(CardUse))
def list_card_use() -> Json:
    """List each card as held, idle or unschedulable"""
    return single_page(card_status.of_every_card())


@blueprint.get("/capacity/hours")
@blueprint.input(HoursQuery, location="query")
@blueprint.output(list_of(Hours))
def list_hours(query_data: Json) -> Json:
    """List seat-hours booked, attached, busy and refused"""
    by = query_data.pop("by")
    return single_page(seat_hours.report(actor(), Span(**query_data), by))


@blueprint.get("/capacity/floating")
@blueprint.input(Range, location="query")
@blueprint.output(FloatingGain)
def get_floating_gain(query_data: Json) -> floating_gain.FloatingGain:
    """Count the floating bookings, and those that lie later than they were asked for

    `floating` is the confirmed, running and finished bookings in the range that have a `finish_by`.
    `later` is those of them that start after the first start that was asked for and allowed. In
    `card_hours`, a seat counts as its share of its card, for its hours inside the range.
    """
    return floating_gain.report(actor(), Span(**query_data))
