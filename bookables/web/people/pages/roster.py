"""Pages for uploading a roster, previewing it and importing it."""

from dataclasses import asdict
from typing import Any

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bookables.services.base import uploads
from bookables.services.changes.roster import import_roster
from bookables.services.changes.site_changes import NO_EFFECT, EffectsDiffer
from bookables.services.people import roster_import
from bookables.web.base.guards import staff_only
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Filter, Table, choices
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
            import_roster(actor(), data, options, dry_run=True)
            kept = uploads.keep(
                actor(), UPLOAD_PURPOSE, form.file.data.filename, data, asdict(options)
            )
            return redirect(url_for(".preview", upload_id=kept), 303)
    return render_template("people/roster.html", form=form), form.status


@blueprint.route("/<id:upload_id>", methods=["GET", "POST"])
def preview(upload_id: int) -> ResponseReturnValue:
    kept = uploads.get(actor(), UPLOAD_PURPOSE, upload_id)
    stored: dict[str, Any] = kept.options
    options = roster_import.Options(**stored)
    if request.method == "POST":
        expected = request.form.get("reviewed") or NO_EFFECT
        try:
            report, _ = import_roster(actor(), kept.data, options, expected=expected)
        except EffectsDiffer as differing:
            flash(f"{differing} Check it again.", "warning")
            return redirect(url_for(".preview", upload_id=upload_id), 303)
        uploads.discard(upload_id)
        flash(f"Imported the roster: {report.summary}", "success")
        return redirect(url_for("people.index"), 303)
    report, change = import_roster(actor(), kept.data, options, dry_run=True)
    columns = [
        Column("line", "Line", lambda line: line.line),
        Column("username", "Username", lambda line: line.username),
        Column("outcome", "Outcome", lambda line: line.outcome, style="state"),
        Column("detail", "Details", lambda line: line.detail),
    ]
    outcomes = choices(roster_import.RowResult)
    filters = [Filter("outcome", "Outcome", lambda v: lambda line: line.outcome == v, outcomes)]
    table = Table("roster", report.lines, columns, "line", filters=filters)
    return table.respond("people/roster_preview.html", upload=kept, report=report, change=change)
