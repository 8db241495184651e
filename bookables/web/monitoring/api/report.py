"""API routes for the report of hours, costs and storage, and for its prices and terms."""

from dataclasses import asdict, replace

from apiflask import Schema
from flask import Response
from marshmallow import fields

from bookables.core import max_lengths
from bookables.db import writing
from bookables.models.terms import Term as TermRow
from bookables.services.base.site import get_site
from bookables.services.monitoring import periods, prices, report, terms
from bookables.services.monitoring.groupings import Grouping
from bookables.web.base.api_blueprints import admins_only, api_blueprint
from bookables.web.base.api_schemas import Json, list_of, single_page, text
from bookables.web.base.security import actor
from bookables.web.monitoring import report_tables

blueprint = api_blueprint("reports")

_PERIOD = "A month such as 2027-03, or a term's id."
_CSV: dict[int | str, Json] = {
    200: {"description": "The report", "content": {"text/csv": {"schema": {"type": "string"}}}}
}


class ReportQuery(Schema):
    per = fields.Enum(periods.PeriodKind, by_value=True, load_default=periods.PeriodKind.MONTH)
    first = fields.String(data_key="from", metadata={"description": _PERIOD})
    last = fields.String(data_key="to", metadata={"description": f"{_PERIOD} It is included."})
    by = fields.Enum(Grouping, by_value=True)


class ReportFileQuery(ReportQuery):
    split = fields.Boolean(load_default=False, metadata={"description": "Rows for each period."})


class ReportFigures(Schema):
    booked = fields.Float(metadata={"description": "In seat-hours."})
    used = fields.Float(metadata={"description": "In seat-hours."})
    cost = fields.String(allow_none=True, metadata={"description": "An exact decimal."})


class ReportTotal(ReportFigures):
    storage_gib = fields.Integer(metadata={"description": "As it is now, whatever the range."})


class ReportPeriodRow(ReportFigures):
    name = fields.String()
    code = fields.String(metadata={"description": "A username, a profile or a class's id."})


class ReportRow(ReportPeriodRow, ReportTotal):
    pass


class ReportPeriod(Schema):
    key = fields.String(metadata={"description": _PERIOD})
    name = fields.String()
    first_day = fields.Date()
    last_day = fields.Date()
    total = fields.Nested(ReportFigures)
    rows = fields.List(fields.Nested(ReportPeriodRow))


class UsageReport(Schema):
    by = fields.Enum(Grouping, by_value=True)
    timezone = fields.String()
    currency = fields.String(allow_none=True)
    total = fields.Nested(ReportTotal)
    rows = fields.List(fields.Nested(ReportRow))
    periods = fields.List(fields.Nested(ReportPeriod))


class PriceList(Schema):
    currency = text(max_lengths.NAME, allow_none=True)
    prices = fields.Dict(
        text(max_lengths.PROFILE),
        text(max_lengths.NAME, allow_none=True),
        metadata={"description": 'The price of a seat-hour by profile, such as "0.40", or null.'},
    )


class Term(Schema):
    id = fields.Integer(dump_only=True)
    name = text(max_lengths.NAME, required=True)
    first_day = fields.Date(required=True)
    last_day = fields.Date(required=True)


class TermChange(Schema):
    name = text(max_lengths.NAME)
    first_day = fields.Date()
    last_day = fields.Date()


def _add_up(asked: Json) -> report.Report:
    shown = periods.between(asked["per"], asked.get("first"), asked.get("last"))
    return report.add_up(actor(), shown, asked.get("by") or report.groupings_for(actor())[0])


@blueprint.get("/report")
@blueprint.input(ReportQuery, location="query")
@blueprint.output(UsageReport)
def get_report(query_data: Json) -> Json:
    """Add up hours, costs and storage, by month or term

    Admins get the whole site, managers their category, and others their own figures and those of
    the classes that they teach. Only admins and managers can ask by `category` or `group`. With no
    range, it covers the last six months or terms.
    """
    found = _add_up(query_data)
    return {
        "by": found.by,
        "timezone": get_site().timezone,
        "currency": found.currency or None,
        "total": found.whole.total,
        "rows": found.whole.rows,
        "periods": [
            asdict(period) | {"total": part.total, "rows": part.rows}
            for period, part in found.periods.items()
        ],
    }


@blueprint.get("/report.csv")
@blueprint.input(ReportFileQuery, location="query")
@blueprint.doc(responses=_CSV)
def export_report(query_data: Json) -> Response:
    """Export the report as CSV"""
    return report_tables.as_csv(_add_up(query_data), split=query_data["split"])


def _price_list() -> Json:
    amounts = {each.resource.profile: each.amount for each in prices.price_list(actor())}
    return {"currency": get_site().currency or None, "prices": amounts}


@blueprint.get("/prices")
@blueprint.output(PriceList)
def get_prices() -> Json:
    """Read the site's currency, and the price of each resource that is open to you"""
    return _price_list()


@blueprint.patch("/prices")
@admins_only
@blueprint.input(PriceList)
@blueprint.output(PriceList)
def change_prices(json_data: Json) -> Json:
    """Set the currency, or the prices of sessions that begin from now on. Null removes a price."""
    with writing():
        if "currency" in json_data:
            prices.set_currency(actor(), json_data["currency"] or "")
        written = json_data.get("prices", {})
        prices.set_prices(actor(), {profile: price or "" for profile, price in written.items()})
    return _price_list()


@blueprint.get("/terms")
@blueprint.output(list_of(Term))
def list_terms() -> Json:
    """List the terms"""
    return single_page(terms.all_terms())


@blueprint.post("/terms")
@admins_only
@blueprint.input(Term)
@blueprint.output(Term, 201)
def add_term(json_data: Json) -> TermRow:
    """Add a term"""
    return terms.save_term(actor(), None, terms.TermDraft(**json_data))[0]


@blueprint.patch("/terms/<id:term_id>")
@admins_only
@blueprint.input(TermChange)
@blueprint.output(Term)
def change_term(term_id: int, json_data: Json) -> TermRow:
    """Change a term's name or days"""
    with writing():
        term = terms.get_term(actor(), term_id)
        draft = terms.TermDraft(term.name, term.first_day, term.last_day)
        return terms.save_term(actor(), term_id, replace(draft, **json_data))[0]


@blueprint.delete("/terms/<id:term_id>")
@admins_only
@blueprint.output({}, 204)
def delete_term(term_id: int) -> None:
    """Delete a term. No hours are lost."""
    terms.delete_term(actor(), term_id)
