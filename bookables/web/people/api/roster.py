"""The API route that imports a roster."""

from apiflask import Schema
from flask import request
from marshmallow import fields

from bookables.errors import BadFile
from bookables.services.base import permissions, uploads
from bookables.services.changes import roster
from bookables.services.people import roster_import
from bookables.services.people.roster_columns import UnclearColumns
from bookables.web.base.api_blueprints import api_blueprint
from bookables.web.base.api_schemas import DryRun, Effects, Json, text
from bookables.web.base.security import actor
from bookables.web.people.roster_choice import ColumnOptions, ColumnOut, pop_choice

blueprint = api_blueprint("roster", permissions.require_staff)


class RosterOptions(DryRun, ColumnOptions):
    encoding = text(40)
    replace_groups = fields.Boolean()
    campus = fields.Boolean()


class RosterLine(Schema):
    line = fields.Integer()
    username = fields.String()
    outcome = fields.Enum(roster_import.RowResult, by_value=True)
    detail = fields.String()


class RosterReport(Effects):
    counts = fields.Dict(fields.String(), fields.Integer())
    notes = fields.List(fields.String())
    columns = fields.List(fields.Nested(ColumnOut))
    lines = fields.List(fields.Nested(RosterLine))


@blueprint.post("/users/import")
@blueprint.input(RosterOptions, location="query")
@blueprint.output(RosterReport)
def import_roster(query_data: Json) -> Json:
    """Add and update people from a CSV or xlsx file, sent as the body"""
    dry_run, data = query_data.pop("dry_run"), uploads.read(request.stream)
    choice = pop_choice(query_data)
    options = roster_import.Options(choice=choice, **query_data)
    try:
        report, change = roster.import_roster(actor(), data, options, dry_run=dry_run)
    except UnclearColumns as unclear:
        raise BadFile(f"{unclear} {unclear.advice('column=')}") from None
    return vars(change) | vars(report) | {"counts": report.counts, "notes": report.all_notes}
