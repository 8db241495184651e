"""The API route that counts a profile's free seats."""

from apiflask import Schema
from marshmallow import fields

from bookables.core import max_lengths
from bookables.core.spans import Span
from bookables.services.capacity import availability
from bookables.services.desktops import desktops
from bookables.web.base import shared_blueprints
from bookables.web.base.api_schemas import Json, Time, list_of, text
from bookables.web.base.security import actor

blueprint = shared_blueprints.BOOKINGS_API


class AvailabilityQuery(Schema):
    profile = text(max_lengths.PROFILE, required=True)
    since = Time(data_key="from", required=True)
    until = Time(data_key="to", required=True)
    desktop = text(max_lengths.DESKTOP_NAME)


class Availability(Schema):
    start = Time()
    end = Time()
    free = fields.Integer()


@blueprint.get("/availability")
@blueprint.input(AvailabilityQuery, location="query")
@blueprint.output(list_of(Availability))
def get_availability(query_data: Json) -> Json:
    """Free seats of a profile, in steps that cover the range

    With `desktop`, it counts the seats that this desktop could have, whether or not the profile is
    its usual GPU. Otherwise it counts over all nodes, with the memory of your smallest desktop. It
    does not check your rule's limits.
    """
    window = Span(query_data["since"], query_data["until"])
    desktop = (
        desktops.get_named(actor(), query_data["desktop"]) if "desktop" in query_data else None
    )
    steps = availability.free_seats_of_profile(actor(), query_data["profile"], window, desktop)
    items = [{"start": span.start, "end": span.end, "free": free} for span, free in steps]
    return {"items": items, "next": None}
