"""The API route that exports past requests for seats, for `bookables replay`."""

from apiflask import Schema
from flask import Response

from bookables.core.ledger import ALWAYS
from bookables.core.spans import Span
from bookables.errors import Invalid
from bookables.services.base import permissions
from bookables.services.capacity import request_history
from bookables.web.base.api_blueprints import api_blueprint
from bookables.web.base.api_schemas import Json, Time
from bookables.web.base.security import actor

blueprint = api_blueprint("demand", permissions.require_admin)

_RESPONSES: dict[int | str, Json] = {
    200: {"description": "The requests", "content": {"text/csv": {"schema": {"type": "string"}}}}
}


class DemandPeriod(Schema):
    start = Time(data_key="from")
    end = Time(data_key="to")


@blueprint.get("/demand.csv")
@blueprint.input(DemandPeriod, location="query")
@blueprint.doc(responses=_RESPONSES)
def export_demand(query_data: Json) -> Response:
    """Export the bookings and refusals that start in a period, in the format that replay reads"""
    start, end = query_data.get("start", ALWAYS.start), query_data.get("end", ALWAYS.end)
    if end <= start:
        raise Invalid({"to": "The end must be after the start."})
    return Response(request_history.export(actor(), Span(start, end)), mimetype="text/csv")
