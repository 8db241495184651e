"""The API route that imports a roster."""

from apiflask import Schema
from flask import request
from marshmallow import fields

from bookables.services.base import permissions, uploads
from bookables.services.people import roster_import
from bookables.web.base.api_blueprints import api_blueprint
from bookables.web.base.api_schemas import DryRun, Json, text
from bookables.web.base.security import actor

blueprint = api_blueprint("roster", permissions.require_staff)


class RosterOptions(DryRun):
    encoding = text(40)
    replace_groups = fields.Boolean()
    campus = fields.Boolean()


class RosterLine(Schema):
    line = fields.Integer()
    username = fields.String()
    outcome = fields.Enum(roster_import.RowResult, by_value=True)
    detail = fields.String()


class RosterReport(Schema):
    counts = fields.Dict(fields.String(), fields.Integer())
    notes = fields.List(fields.String())
    lines = fields.List(fields.Nested(RosterLine))


@blueprint.post("/users/import")
@blueprint.input(RosterOptions, location="query")
@blueprint.output(RosterReport)
def import_roster(query_data: Json) -> roster_import.Report:
    """Add and update people from a CSV or xlsx file, sent as the body"""
    dry_run, data = query_data.pop("dry_run"), uploads.read(request.stream)
    return roster_import.import_roster(
        actor(), data, roster_import.Options(**query_data), dry_run=dry_run
    )
