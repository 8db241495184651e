"""API routes that start a desktop now, on a card that the caller chooses."""

from apiflask import Schema
from marshmallow import fields, validate

from bookables.models.bookings import Booking as BookingRow
from bookables.services.bookings import new_booking
from bookables.services.desktops import card_choice, desktops
from bookables.web.base import shared_blueprints
from bookables.web.base.api_schemas import (
    Json,
    list_of,
    number,
    single_page,
)
from bookables.web.base.security import actor
from bookables.web.bookings.api import Booking

blueprint = shared_blueprints.DEVICES_API

_MINUTES = validate.Range(1, new_booking.LONGEST_START_NOW)


class LaunchQuery(Schema):
    minutes = fields.Integer(load_default=60, validate=_MINUTES)


class LaunchOption(Schema):
    card_id = fields.Integer()
    card = fields.String()
    case = fields.Enum(card_choice.Case, by_value=True)
    detail = fields.String()
    free_mib = fields.Integer(allow_none=True)
    profiles = fields.List(fields.String())


class Launch(Schema):
    minutes = fields.Integer(strict=True, required=True, validate=_MINUTES)
    card_id = number(required=True)
    quota_mib = number()


@blueprint.get("/desktops/<name>/launch")
@blueprint.input(LaunchQuery, location="query")
@blueprint.output(list_of(LaunchOption))
def list_launch_options(name: str, query_data: Json) -> Json:
    """Which cards could take a desktop now, and why the others cannot"""
    offered = card_choice.dialog(
        actor(), desktops.get_named(actor(), name).id, query_data["minutes"]
    )
    return single_page(
        [
            {
                "card_id": option.allocation.card.id,
                "card": option.allocation.card.label,
                "case": option.case,
                "detail": card_choice.explain(option, offered),
                "free_mib": option.free_mib,
                "profiles": [row.profile for row in option.profiles],
            }
            for option in offered.options
        ]
    )


@blueprint.post("/desktops/<name>/launch")
@blueprint.input(Launch)
@blueprint.output(Booking, 202)
def launch_desktop(name: str, json_data: Json) -> BookingRow:
    """Start now on a chosen card"""
    return card_choice.launch(actor(), desktops.get_named(actor(), name).id, **json_data)
