"""Admins' pages for closed days, and for importing them from a calendar file."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bookables import clock
from bookables.core.i18n import _, ngettext, pgettext
from bookables.core.wallclock import format_date
from bookables.errors import Invalid
from bookables.models.closed_days import ClosedDay
from bookables.services.base import uploads
from bookables.services.base.site import get_site
from bookables.services.series import closed_days, closed_days_import
from bookables.web.base.forms import flashing_errors
from bookables.web.base.guards import admins_only
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Filter, Table
from bookables.web.series.forms import ClosureForm, HolidayFileForm, ReopeningForm

blueprint = Blueprint("closed_days", __name__, url_prefix="/admin/settings/closed-days")
blueprint.before_request(admins_only)

UPLOAD_PURPOSE = "closed days"


@blueprint.route("", methods=["GET", "POST"])
def index() -> ResponseReturnValue:
    is_reopening = "reopen" in request.form
    form = ClosureForm(formdata=None) if is_reopening else ClosureForm()
    reopening = ReopeningForm(request.form if is_reopening else None, prefix="reopen")
    if is_reopening and reopening.validate():
        with reopening.showing_errors():
            first, last = reopening.data["first"], reopening.data["last"]
            return _report_reopened(len(closed_days.reopen_range(actor(), first, last)))
    if not is_reopening and form.validate_on_submit() and form.first.data:
        with form.showing_errors():
            new = closed_days.close(actor(), form.name.data or "", form.first.data, form.last.data)
            return _report_closed(len(new))
    today = clock.now().astimezone(get_site().zone).date()
    columns = [
        Column("day", _("Date"), lambda closed: closed.day, ClosedDay.day),
        Column("weekday", _("Day"), lambda closed: format_date(closed.day, "EEEE")),
        Column("name", _("Occasion"), lambda closed: closed.name, ClosedDay.name),
    ]
    when = {"coming": ClosedDay.day >= today, "past": ClosedDay.day < today}
    labels = {"coming": pgettext("days", "Coming"), "past": pgettext("days", "Past")}
    filters = [Filter("when", _("When"), when.get, labels)]
    query = closed_days.listing()
    table = Table("closed-days", query, columns, "day", [ClosedDay.name], filters, ClosedDay.id)
    status = max(form.status, reopening.status)
    return table.respond("series/closed_days.html", status, form=form, reopening=reopening)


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
    holidays = closed_days_import.read_holidays(kept.data)
    if request.method == "POST":
        with flashing_errors():
            ticked = request.form.getlist("event") if "choosing" in request.form else None
            if not (days := closed_days_import.days_of(holidays.chosen(ticked))):
                raise Invalid({"event": _("Tick at least one event.")})
            new = closed_days.close_all(actor(), days)
            uploads.discard(upload_id)
            return _report_closed(len(new))
        return redirect(url_for(".preview", upload_id=upload_id), 303)
    days, booked = closed_days_import.days_of(holidays.events), closed_days.booked_dates()
    new_days = days.keys() - closed_days.between(min(days), max(days)).keys()
    rows = [
        (event, [d for d in event.days if d in new_days], sum(booked[d] for d in event.days))
        for event in holidays.events
    ]
    context = {"upload": kept, "holidays": holidays, "rows": rows, "new": len(new_days)}
    return render_template("series/closed_days_preview.html", **context)


@blueprint.post("/<id:closed_day_id>/delete")
def delete(closed_day_id: int) -> ResponseReturnValue:
    closed_days.reopen(actor(), closed_day_id)
    flash(_("The site is open on that day."), "success")
    return redirect(url_for(".index"), 303)


def _report_closed(count: int) -> ResponseReturnValue:
    done = ngettext(
        "Closed %(num)s day. What is already booked stays booked.",
        "Closed %(num)s days. What is already booked stays booked.",
        count,
    )
    flash(done if count else _("Those days were closed already."), "success")
    return redirect(url_for(".index"), 303)


def _report_reopened(count: int) -> ResponseReturnValue:
    done = ngettext("Reopened %(num)s day.", "Reopened %(num)s days.", count)
    flash(done if count else _("None of those days was closed."), "success")
    return redirect(url_for(".index"), 303)
