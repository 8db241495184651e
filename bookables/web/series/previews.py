"""The preview and the table of dates, which the pages of series and of classes share."""

from collections.abc import Callable, Sequence
from typing import Any

from flask import flash, redirect, render_template, request
from flask.typing import ResponseReturnValue

from bookables.core.forecast import Fit
from bookables.errors import Conflict
from bookables.services.series import closed_days
from bookables.services.series.dates import Consent
from bookables.services.series.new_series import SeriesResult
from bookables.services.series.series_lookup import DateSummary
from bookables.web.base.formatting import count_of, format_day
from bookables.web.base.tables import Column, Table
from bookables.web.series.forms import PreviewedForm


def preview_then_save(
    form: PreviewedForm,
    act: Callable[[Consent | None], SeriesResult],
    verb: str,
    go_to: Callable[[SeriesResult], str],
    template: str,
    **context: Any,
) -> ResponseReturnValue:
    """Shows the form, then its preview, and saves once the preview is confirmed.

    `act` is called with None for the preview, and with the ticked dates to save them. `verb` begins
    the message of success, and `go_to` gives the address to show next. With `at_once` in `context`,
    the preview is shown without waiting for the form to be posted.
    """
    preview = None
    if form.validate_on_submit() or context.get("at_once"):
        with form.showing_errors():
            if (consent := form.consent()) is not None:
                try:
                    return _report(act(consent), consent, verb, go_to)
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
    outcome: SeriesResult, consent: Consent, verb: str, go_to: Callable[[SeriesResult], str]
) -> ResponseReturnValue:
    """Shows how many dates were saved, warns of ticked dates that were not, and redirects."""
    if outcome.done:
        flash(f"{verb} {count_of(len(outcome.done), 'date')}.", "success")
    for planned in outcome.dates:
        if not planned.done and consent.allowance(planned) is not None:
            day = format_day(planned.day)
            flash(f"{day} has changed since the preview. {planned.forecast.detail}", "warning")
    return redirect(go_to(outcome), 303)


def dates_table(entries: Sequence[DateSummary], link: Callable[[DateSummary], str | None]) -> Table:
    days = [closed_days.site_day(entry.meeting.starts_at) for entry in entries]
    closed = closed_days.between(min(days), max(days)) if days else {}

    def note(entry: DateSummary) -> str | None:
        day = closed_days.site_day(entry.meeting.starts_at)
        if entry.is_ahead and entry.displaced:
            return f"{count_of(entry.displaced, 'seat')} displaced, until one frees up."
        if entry.is_ahead and day in closed:
            return f"The site is now closed on this day: {closed[day]}."
        return entry.meeting.left_out

    columns = [
        Column("start", "Start", lambda e: e.meeting.starts_at, style="moment", link=link),
        Column("end", "End", lambda e: e.meeting.ends_at, style="clock"),
        Column("head", "Head start", lambda e: e.meeting.head_start or None, style="minutes"),
        Column("state", "State", lambda e: e.state, style="state"),
        Column("seats", "Seats", lambda e: e.seats or None),
        Column("note", "Note", note),
    ]
    return Table("dates", list(entries), columns, "start")
