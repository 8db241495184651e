"""Admins' API routes for making a desktop of a domain that the site did not create."""

from apiflask import Schema
from marshmallow import fields

from bookables.core import max_lengths
from bookables.errors import Invalid
from bookables.services.base import permissions
from bookables.services.desktops import adoption, desktop_status
from bookables.services.hardware import catalog
from bookables.services.people import users
from bookables.web.base.api_blueprints import api_blueprint
from bookables.web.base.api_schemas import Json, list_of, single_page, text
from bookables.web.base.security import actor
from bookables.web.desktops.api.desktops import Desktop

blueprint = api_blueprint("domains", permissions.require_admin)


class Domain(Schema):
    uuid = fields.String()
    name = fields.String()
    node = fields.String(attribute="node.name")
    memory_mib = fields.Integer()
    vcpus = fields.Integer()
    running = fields.Boolean()


class Adoption(Schema):
    domain = text(max_lengths.NAME, required=True)
    name = text(max_lengths.DESKTOP_NAME, required=True)
    owner = text(max_lengths.NAME, required=True)
    profile = text(max_lengths.PROFILE, required=True)


@blueprint.get("/domains")
@blueprint.output(list_of(Domain))
def list_domains() -> Json:
    """List the domains that can be adopted"""
    return single_page(adoption.adoptable(actor()))


@blueprint.post("/domains/adopt")
@blueprint.input(Adoption)
@blueprint.output(Desktop, 201)
def adopt_domain(json_data: Json) -> desktop_status.Status:
    """Make a desktop of the domain whose UUID is `domain`"""
    if (owner := users.find_user(json_data["owner"])) is None:
        raise Invalid({"owner": "There is no user with that username."})
    if (resource := catalog.find_resource(json_data["profile"])) is None:
        raise Invalid({"profile": "No card has that profile enabled."})
    adopted = adoption.adopt(actor(), json_data["domain"], json_data["name"], owner, resource)
    return desktop_status.status_of(adopted)
