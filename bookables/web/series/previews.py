"""The preview and the table of dates, which the pages of series and of classes share."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from flask import flash, redirect, render_template, request
from flask.typing import ResponseReturnValue

from bookables.core.forecast import Fit
from bookables.core.i18n import _, ngettext, pgettext
from bookables.errors import Conflict
from bookables.services.series import closed_days
from bookables.services.series.dates import Consent
from bookables.services.series.new_series import SeriesResult
from bookables.services.series.series_lookup import DateSummary, why_left_out
from bookables.web.base.formatting import format_day
from bookables.web.base.tables import Column, Table
from bookables.web.series.forms import PreviewedForm

Action = Literal["book", "change", "add_seats"]


def preview_then_save(
    form: PreviewedForm,
    act: Callable[[Consent | None], SeriesResult],
    action: Action,
    go_to: Callable[[SeriesResult], str],
    template: str,
    **context: Any,
) -> ResponseReturnValue:
    """Shows the form, then its preview, and saves once the preview is confirmed.

    `act` is called with None for the preview, and with the ticked dates to save them. `action`
    picks the message of success, and `go_to` gives the address to show next. With `at_once` in
    `context`, the preview is shown without waiting for the form to be posted.
    """
    preview = None
    if form.validate_on_submit() or context.get("at_once"):
        with form.showing_errors():
            if (consent := form.consent()) is not None:
                try:
                    return _report(act(consent), consent, action, go_to)
                except Conflict as conflict:
                    form.add_error(None, str(conflict))
            preview = act(None).dates
    is_ambiguous = form.data.get("occurrence") or any(
        planned.forecast.fit is Fit.AMBIGUOUS for planned in preview or ()
    )
    stale = "confirmed" in request.form and not form.errors
    context |= {"preview": preview, "is_ambiguous": is_ambiguous, "stale": stale}
    return render_template(template, form=form, **context), form.status


def _report(
    outcome: SeriesResult, consent: Consent, action: Action, go_to: Callable[[SeriesResult], str]
) -> ResponseReturnValue:
    """Shows how many dates were saved, warns of ticked dates that were not, and redirects."""
    if outcome.done:
        flash(_saved(action, len(outcome.done)), "success")
    for planned in outcome.dates:
        if not planned.done and consent.allowance(planned) is not None:
            changed = _("%(day)s has changed since the preview.", day=format_day(planned.day))
            flash(f"{changed} {planned.forecast.detail}", "warning")
    return redirect(go_to(outcome), 303)


def _saved(action: Action, count: int) -> str:
    match action:
        case "book":
            return ngettext("Booked %(num)s date.", "Booked %(num)s dates.", count)
        case "change":
            return ngettext("Changed %(num)s date.", "Changed %(num)s dates.", count)
        case "add_seats":
            return ngettext("Added seats on %(num)s date.", "Added seats on %(num)s dates.", count)


def dates_table(entries: Sequence[DateSummary], link: Callable[[DateSummary], str | None]) -> Table:
    days = [closed_days.site_day(entry.meeting.starts_at) for entry in entries]
    closed = closed_days.between(min(days), max(days)) if days else {}

    def note(entry: DateSummary) -> str | None:
        day = closed_days.site_day(entry.meeting.starts_at)
        if entry.is_ahead and entry.displaced:
            return ngettext(
                "%(num)s seat displaced, until one frees up.",
                "%(num)s seats displaced, until one frees up.",
                entry.displaced,
            )
        if entry.is_ahead and day in closed:
            return _("The site is now closed on this day: %(occasion)s.", occasion=closed[day])
        return why_left_out(entry.meeting)

    columns = [
        Column(
            "start",
            pgettext("column", "Start"),
            lambda e: e.meeting.starts_at,
            style="moment",
            link=link,
        ),
        Column("end", pgettext("column", "End"), lambda e: e.meeting.ends_at, style="clock"),
        Column("head", _("Head start"), lambda e: e.meeting.head_start or None, style="minutes"),
        Column("state", _("State"), lambda e: e.state, style="state"),
        Column("seats", _("Seats"), lambda e: e.seats or None),
        Column("note", _("Note"), note),
    ]
    return Table("dates", list(entries), columns, "start")
