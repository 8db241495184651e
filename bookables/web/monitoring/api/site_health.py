"""The API route that tells admins and managers which parts of the site are down."""

from apiflask import Schema
from marshmallow import fields

from bookables.services.monitoring import site_health
from bookables.web.base import shared_blueprints
from bookables.web.base.api_schemas import (
    Json,
    list_of,
    single_page,
)

blueprint = shared_blueprints.OPERATIONS_API


class Outage(Schema):
    part = fields.String()
    text = fields.String()


@blueprint.get("/outages")
@blueprint.output(list_of(Outage))
def list_outages() -> Json:
    """What is down just now: Redis, the scheduler, the workers or a node"""
    return single_page(site_health.problems())
