"""The report's page, which everyone has, and admins' pages for its prices and terms."""

from typing import Any

from babel.numbers import format_decimal
from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from wtforms import DateField

from bookables.core.i18n import _, current_language, lazy_gettext
from bookables.db import writing
from bookables.errors import Invalid
from bookables.services.base import permissions
from bookables.services.base.site import get_site
from bookables.services.monitoring import periods, prices, report, terms
from bookables.services.monitoring.periods import PeriodKind
from bookables.web.base.forms import REQUIRED, Form, TextField
from bookables.web.base.security import actor
from bookables.web.base.tables import Table
from bookables.web.monitoring import report_chart, report_tables

blueprint = Blueprint("reports", __name__)
blueprint.add_app_template_filter(prices.format_money, "money")

KEPT_ARGUMENTS = ("per", "from", "to", "by")


@blueprint.app_template_filter("tenths")
def format_tenths(number: float) -> str:
    """Formats a number with exactly one decimal, so that the figures of a column line up."""
    return format_decimal(number, "#,##0.0", locale=current_language.get())


class TermForm(Form):
    name = TextField(lazy_gettext("Name"), [REQUIRED])
    first_day = DateField(lazy_gettext("First day"), [REQUIRED])
    last_day = DateField(lazy_gettext("Last day"), [REQUIRED])


@blueprint.get("/report")
def show() -> ResponseReturnValue:
    asked, groupings = request.args, report.groupings_for(actor())
    by = next((by for by in groupings if by == asked.get("by")), groupings[0])
    per = PeriodKind.TERM if asked.get("per") == PeriodKind.TERM else PeriodKind.MONTH
    as_csv, problems = asked.get("format") == "csv", {}
    try:
        shown = periods.between(per, asked.get("from"), asked.get("to"))
    except Invalid as invalid:
        if as_csv:
            raise
        shown, problems = periods.between(per), invalid.fields
    found = report.add_up(actor(), shown, by)
    if as_csv and "split" in asked:
        return report_tables.as_csv(found, split=True)
    name = report_tables.file_name(found) if as_csv else "report"
    columns = report_tables.columns(found, for_csv=as_csv)
    table = Table(name, found.whole.rows, columns, "-used", kept_arguments=KEPT_ARGUMENTS)
    kept = {key: asked.get(key) or None for key in KEPT_ARGUMENTS}
    return table.respond(
        "monitoring/report.html",
        422 if problems else 200,
        report=found,
        chart=report_chart.lay_out(found),
        per=per,
        shown=shown,
        choices=periods.choices(per, shown),
        range_errors=problems,
        headings={each: report_tables.heading(each) for each in groupings},
        kept=kept | ({"from": None, "to": None} if problems else {}),
        prices=[price for price in prices.price_list(actor()) if price.amount is not None],
        format_days=terms.format_days,
    )


@blueprint.route("/admin/report/prices", methods=["GET", "POST"], endpoint="prices")
def edit_prices() -> ResponseReturnValue:
    permissions.require_admin(actor())
    listed, problems = prices.price_list(actor()), {}
    if request.method == "POST":
        fields = {each.resource.profile: f"price-{each.resource.id}" for each in listed}
        try:
            with writing():
                if _was_edited("currency"):
                    prices.set_currency(actor(), request.form["currency"])
                edited = {p: request.form[f].strip() for p, f in fields.items() if _was_edited(f)}
                prices.set_prices(actor(), edited)
        except Invalid as invalid:
            problems = invalid.fields
        else:
            flash(_("Saved the prices. They apply to sessions that begin from now on."), "success")
            return redirect(url_for(".prices"), 303)
    context: dict[str, Any] = {"currency": get_site().currency, "fixed": prices.currency_is_fixed()}
    page = render_template("monitoring/prices.html", prices=listed, errors=problems, **context)
    return page, 422 if problems else 200


def _was_edited(field: str) -> bool:
    """Only edited fields are saved, so that a page left open undoes nobody else's change."""
    return field in request.form and request.form[field] != request.form.get(f"was-{field}", "")


@blueprint.route("/admin/report/terms", methods=["GET", "POST"], endpoint="terms")
@blueprint.route("/admin/report/terms/<id:term_id>", methods=["GET", "POST"], endpoint="terms")
def edit_terms(term_id: int | None = None) -> ResponseReturnValue:
    permissions.require_admin(actor())
    term = None if term_id is None else terms.get_term(actor(), term_id)
    form = TermForm(obj=term)
    if form.is_ready_to_save():
        with form.showing_errors():
            draft = terms.TermDraft(*(form[key].data for key in ("name", "first_day", "last_day")))
            terms.save_term(actor(), term_id, draft)
            flash(_("Saved the term “%(name)s”.", name=draft.name), "success")
            return redirect(url_for(".terms"), 303)
    context: dict[str, Any] = {"terms": terms.all_terms(), "format_days": terms.format_days}
    return render_template("monitoring/terms.html", form=form, term=term, **context), form.status


@blueprint.post("/admin/report/terms/<id:term_id>/delete")
def delete_term(term_id: int) -> ResponseReturnValue:
    terms.delete_term(actor(), term_id)
    flash(_("Deleted the term. Its hours are still in the report by month."), "success")
    return redirect(url_for(".terms"), 303)
