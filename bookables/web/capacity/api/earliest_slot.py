"""The API route that finds the earliest free slot on each profile."""

from apiflask import Schema
from marshmallow import fields

from bookables.core import max_lengths
from bookables.services.capacity import earliest_slot
from bookables.services.desktops import desktops
from bookables.web.base import shared_blueprints
from bookables.web.base.api_schemas import Json, Time, list_of, single_page, text
from bookables.web.base.security import actor

blueprint = shared_blueprints.GUESTS_API


class SlotSearch(Schema):
    minutes = fields.Integer(required=True)
    min_vram_gib = fields.Integer(load_default=0)
    desktop = text(max_lengths.DESKTOP_NAME)


class Slot(Schema):
    profile = fields.String(attribute="offer.resource.profile")
    vram_mib = fields.Integer(attribute="offer.vram_mib", allow_none=True)
    start = Time(attribute="span.start", dump_default=None, allow_none=True)
    end = Time(attribute="span.end", dump_default=None, allow_none=True)
    start_now = fields.Boolean(attribute="now")
    desktop = fields.String(attribute="desktop.name", dump_default=None, allow_none=True)
    why_not = fields.String(allow_none=True)


@blueprint.get("/earliest")
@blueprint.input(SlotSearch, location="query")
@blueprint.output(list_of(Slot))
def find_earliest(query_data: Json) -> Json:
    """The earliest free slot on each profile that is open to you, soonest first

    With `desktop`, every slot is for that desktop. To book a slot, name its `profile` too.
    """
    name = query_data.pop("desktop", None)
    desktop = desktops.get_named(actor(), name) if name else None
    return single_page(earliest_slot.search(actor(), **query_data, desktop=desktop))
