"""API routes for the measured use of cards and of sessions."""

from dataclasses import asdict

from apiflask import Schema
from marshmallow import fields

from bookables.core.spans import Span
from bookables.errors import NotFound
from bookables.models.bookings import GuestProblem
from bookables.services.bookings import booking_lookup
from bookables.services.capacity import availability
from bookables.services.monitoring import gpu_usage
from bookables.web.base import shared_blueprints
from bookables.web.base.api_blueprints import admins_only
from bookables.web.base.api_schemas import (
    Json,
    id_argument,
)
from bookables.web.base.security import actor
from bookables.web.planning.api import Window

blueprint = shared_blueprints.DEVICES_API


class UseQuery(Window):
    card_id = id_argument()


class Use(Schema):
    times = fields.List(fields.Integer(), metadata={"description": "POSIX seconds."})
    allocated = fields.List(fields.Float(allow_none=True))
    used = fields.List(fields.Float(allow_none=True))
    # Only a session's use has these two.
    guest_driver = fields.String(allow_none=True)
    guest_problem = fields.Enum(GuestProblem, by_value=True, allow_none=True)


@blueprint.get("/use")
@admins_only
@blueprint.input(UseQuery, location="query")
@blueprint.output(Use)
def get_card_use(query_data: Json) -> gpu_usage.UsageSeries:
    """Allocated beside used, in percent, for one card or the mean of all. Null is a gap."""
    window = Span(query_data["start"], query_data["end"])
    availability.check_window(window)
    return gpu_usage.of_cards(window, query_data.get("card_id"))


@blueprint.get("/bookings/<id:booking_id>/use")
@blueprint.output(Use)
def get_session_use(booking_id: int) -> Json:
    """A session's use, in percent of its own share, and whether its guest can use the GPU"""
    booking = booking_lookup.get_booking(actor(), booking_id)
    if booking.session is None:
        raise NotFound("That booking has had no session.")
    return asdict(gpu_usage.of_session(booking)) | {
        "guest_driver": booking.session.guest_driver,
        "guest_problem": booking.session.guest_problem,
    }
