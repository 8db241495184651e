"""Pages for uploading a roster, previewing it and importing it."""

from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bookables.core.i18n import _
from bookables.models.uploads import Upload
from bookables.services.base import uploads
from bookables.services.changes.roster import import_roster
from bookables.services.changes.site_changes import NO_EFFECT, EffectsDiffer
from bookables.services.people.roster_columns import Choice, UnclearColumns, read_people
from bookables.services.people.roster_import import Options, Report, RowResult
from bookables.web.base.forms import flashing_errors
from bookables.web.base.guards import staff_only
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Filter, Table, choices
from bookables.web.people import roster_choice
from bookables.web.people.forms import RosterForm

blueprint = Blueprint("roster", __name__, url_prefix="/admin/people/import")
blueprint.before_request(staff_only)

UPLOAD_PURPOSE = "roster"


@blueprint.route("", methods=["GET", "POST"])
def upload() -> ResponseReturnValue:
    form = RosterForm()
    if form.validate_on_submit():
        with form.showing_errors():
            data, options = uploads.read(form.file.data), form.options()
            # The preview asks about columns that are unclear.
            with suppress(UnclearColumns):
                import_roster(actor(), data, options, dry_run=True)
            kept = uploads.keep(
                actor(), UPLOAD_PURPOSE, form.file.data.filename, data, asdict(options)
            )
            return redirect(url_for(".preview", upload_id=kept), 303)
    return render_template("people/roster.html", form=form), form.status


@blueprint.route("/<id:upload_id>", methods=["GET", "POST"])
def preview(upload_id: int) -> ResponseReturnValue:
    kept = uploads.get(actor(), UPLOAD_PURPOSE, upload_id)
    stored: dict[str, Any] = dict(kept.options)
    stored["choice"] = Choice(**stored.get("choice", {}))
    options = Options(**stored)
    if request.method != "POST":
        return _show(kept, options)
    # What the page showed counts, whatever has since been chosen in another tab.
    if "shown" in request.form:
        options = replace(options, choice=roster_choice.posted_choice(request.form))
    with flashing_errors():
        if roster_choice.is_changed(request.form):
            _keep_choice(kept, options)
        elif report := _import(kept, options):
            flash(_("Imported the roster: %(summary)s", summary=report.summary), "success")
            need_passwords = report.counts[RowResult.NEW] and not options.campus
            return redirect(url_for(".done" if need_passwords else "people.index"), 303)
    return redirect(url_for(".preview", upload_id=upload_id), 303)


@blueprint.get("/done")
def done() -> ResponseReturnValue:
    return render_template("people/roster_done.html")


def _show(kept: Upload, options: Options) -> ResponseReturnValue:
    try:
        report, change = import_roster(actor(), kept.data, options, dry_run=True)
    except UnclearColumns as unclear:
        fields = roster_choice.column_fields(unclear.columns, options.choice)
        return render_template(
            "people/roster_question.html", upload=kept, fields=fields, question=str(unclear)
        )
    columns = [
        Column("line", _("Line"), lambda line: line.line),
        Column("username", _("Username"), lambda line: line.username),
        Column("outcome", _("Outcome"), lambda line: line.outcome, style="state"),
        Column("detail", _("Details"), lambda line: line.detail),
    ]
    outcomes = choices(RowResult)
    filters = [Filter("outcome", _("Outcome"), lambda v: lambda line: line.outcome == v, outcomes)]
    return Table("roster", report.lines, columns, "line", filters=filters).respond(
        "people/roster_preview.html",
        upload=kept,
        report=report,
        change=change,
        fields=roster_choice.column_fields(report.columns, options.choice),
    )


def _keep_choice(kept: Upload, options: Options) -> None:
    # A choice that does not suit the file is refused here, so that the preview always opens.
    with suppress(UnclearColumns):
        read_people(kept.data, options.choice, options.encoding)
    uploads.set_options(actor(), UPLOAD_PURPOSE, kept.id, asdict(options))
    if "apply" not in request.form:
        flash(_("You changed the columns, so here is a new preview."), "warning")


def _import(kept: Upload, options: Options) -> Report | None:
    expected, upload_id = request.form.get("reviewed") or NO_EFFECT, kept.id
    try:
        report, _change = import_roster(actor(), kept.data, options, expected=expected)
    except EffectsDiffer as differing:
        flash(str(differing) + " " + _("Check it again."), "warning")
        return None
    uploads.discard(upload_id)
    return report
