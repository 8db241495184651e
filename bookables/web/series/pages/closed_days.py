"""Admins' pages for closed days, and for importing them from a calendar file."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bookables import clock
from bookables.models.closed_days import ClosedDay
from bookables.services.base import uploads
from bookables.services.base.site import get_site
from bookables.services.series import closed_days, closed_days_import
from bookables.web.base.formatting import count_of
from bookables.web.base.guards import admins_only
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Filter, Table
from bookables.web.series.forms import ClosureForm, HolidayFileForm

blueprint = Blueprint("closed_days", __name__, url_prefix="/admin/settings/closed-days")
blueprint.before_request(admins_only)

UPLOAD_PURPOSE = "closed days"


@blueprint.route("", methods=["GET", "POST"])
def index() -> ResponseReturnValue:
    form = ClosureForm()
    if form.validate_on_submit() and form.first.data:
        with form.showing_errors():
            new = closed_days.close(actor(), form.name.data or "", form.first.data, form.last.data)
            return _report_closed(len(new))
    today = clock.now().astimezone(get_site().zone).date()
    columns = [
        Column("day", "Date", lambda closed: closed.day, ClosedDay.day),
        Column("weekday", "Day", lambda closed: f"{closed.day:%A}"),
        Column("name", "Occasion", lambda closed: closed.name, ClosedDay.name),
    ]
    when = {"coming": ClosedDay.day >= today, "past": ClosedDay.day < today}
    filters = [Filter("when", "When", when.get, {key: key.capitalize() for key in when})]
    query = closed_days.listing()
    table = Table("closed-days", query, columns, "day", [ClosedDay.name], filters, ClosedDay.id)
    return table.respond("series/closed_days.html", form.status, form=form)


@blueprint.route("/import", methods=["GET", "POST"])
def upload() -> ResponseReturnValue:
    form = HolidayFileForm()
    if form.validate_on_submit():
        with form.showing_errors():
            closed_days_import.read_holidays(data := uploads.read(form.file.data))
            kept = uploads.keep(actor(), UPLOAD_PURPOSE, form.file.data.filename, data, {})
            return redirect(url_for(".preview", upload_id=kept), 303)
    return render_template("series/closed_days_import.html", form=form), form.status


@blueprint.route("/import/<id:upload_id>", methods=["GET", "POST"])
def preview(upload_id: int) -> ResponseReturnValue:
    kept = uploads.get(actor(), UPLOAD_PURPOSE, upload_id)
    holidays, saving = closed_days_import.read_holidays(kept.data), request.method == "POST"
    new = closed_days.close_all(actor(), holidays.days, dry_run=not saving)
    if saving:
        uploads.discard(upload_id)
        return _report_closed(len(new))
    columns = [
        Column("day", "Date", lambda day: day),
        Column("weekday", "Day", lambda day: f"{day:%A}"),
        Column("name", "Occasion", holidays.days.get),
        Column("state", "State", lambda day: "new" if day in new else "unchanged", style="state"),
    ]
    table = Table("closed-days", list(holidays.days), columns, "day")
    context = {"upload": kept, "notes": holidays.notes, "new": len(new)}
    return table.respond("series/closed_days_preview.html", 200, **context)


@blueprint.post("/<id:closed_day_id>/delete")
def delete(closed_day_id: int) -> ResponseReturnValue:
    closed_days.reopen(actor(), closed_day_id)
    flash("The site is open on that day.", "success")
    return redirect(url_for(".index"), 303)


def _report_closed(count: int) -> ResponseReturnValue:
    done = f"Closed {count_of(count, 'day')}. What is already booked stays booked."
    flash(done if count else "Those days were closed already.", "success")
    return redirect(url_for(".index"), 303)
