"""Pages for booking a weekly series, and for moving or cancelling its dates."""

from flask import Blueprint, flash, redirect, request, url_for
from flask.typing import ResponseReturnValue

from bookables.core.i18n import _, ngettext
from bookables.core.wallclock import to_local
from bookables.errors import Invalid
from bookables.models.courses import Series
from bookables.services.base import permissions
from bookables.services.priorities import rules
from bookables.services.series import new_series, series_changes, series_lookup
from bookables.services.series.series_changes import Scope
from bookables.web.base.forms import flashing_errors
from bookables.web.base.security import actor
from bookables.web.series.forms import SCOPES, MoveForm, PatternForm
from bookables.web.series.previews import dates_table, preview_then_save

blueprint = Blueprint("series", __name__)


def series_url(series: Series | None) -> str:
    """Returns the address of a series' page, which for a class is the class's page."""
    assert series is not None
    if series.course_id:
        return url_for("classes.show", course_id=series.course_id)
    return url_for("series.show", series_id=series.id)


@blueprint.route("/desktops/<id:desktop_id>/series", methods=["GET", "POST"])
def create(desktop_id: int) -> ResponseReturnValue:
    desktop = permissions.get_desktop(actor(), desktop_id)
    form = PatternForm.within(rules.rule_for(desktop.owner, desktop.resource))
    return preview_then_save(
        form,
        lambda consent: new_series.for_desktop(actor(), desktop_id, form.pattern(), consent),
        "book",
        lambda outcome: series_url(outcome.series),
        "series/new.html",
        name=desktop.name,
        owner=desktop.owner,
        back=url_for("bookings.book", desktop_id=desktop_id),
    )


@blueprint.get("/series/<id:series_id>")
def show(series_id: int) -> ResponseReturnValue:
    series = series_lookup.get_series(actor(), series_id)
    if series.course_id:
        return redirect(series_url(series))
    table = dates_table(series_lookup.date_summaries(Series.id == series_id), lambda _entry: None)
    return table.respond("series/show.html", series=series)


@blueprint.route("/dates/<id:meeting_id>/edit", methods=["GET", "POST"])
def edit(meeting_id: int) -> ResponseReturnValue:
    meeting = series_lookup.get_meeting(actor(), meeting_id)
    start, end = (to_local(at, meeting.series.zone) for at in (meeting.starts_at, meeting.ends_at))
    form = MoveForm(
        day=start.date(), start=start.time(), end=end.time(), head_start=meeting.head_start
    )
    return preview_then_save(
        form,
        lambda consent: series_changes.move(
            actor(), meeting_id, Scope(form.scope.data), form.data["day"], form.hours(), consent
        ),
        "change",
        lambda outcome: series_url(outcome.series),
        "series/edit.html",
        meeting=meeting,
        scopes=[
            (each, len(series_changes.in_scope(meeting, Scope(each.value)))) for each in SCOPES
        ],
        back=series_url(meeting.series),
    )


@blueprint.post("/dates/<id:meeting_id>/cancel")
def cancel(meeting_id: int) -> ResponseReturnValue:
    series = series_lookup.get_meeting(actor(), meeting_id).series
    scope, reason = request.form.get("scope", type=Scope), request.form.get("reason", "").strip()
    with flashing_errors():
        if scope is None:
            raise Invalid({"scope": _("Choose which dates to cancel.")})
        count = series_changes.cancel(actor(), meeting_id, scope, reason)
        flash(ngettext("Cancelled %(num)s date.", "Cancelled %(num)s dates.", count), "success")
    return redirect(series_url(series), 303)
