"""The preview and the table of dates, which the pages of series and of classes share."""

from collections.abc import Callable, Sequence
from typing import Any

from flask import flash, redirect, render_template, request
from flask.typing import ResponseReturnValue

from bookables.core.outlook import Fit
from bookables.errors import Conflict
from bookables.services.series import closed_days
from bookables.services.series.dates import Consent
from bookables.services.series.new_series import SeriesResult
from bookables.services.series.series_lookup import Entry
from bookables.web.base.formatting import count_of
from bookables.web.base.tables import Column, Table
from bookables.web.series.forms import PreviewedForm


def previewed(
    form: PreviewedForm,
    act: Callable[[Consent | None], SeriesResult],
    verb: str,
    go_to: Callable[[SeriesResult], str],
    template: str,
    **context: Any,
) -> ResponseReturnValue:
    """Shows the form, then its preview, and acts once that is confirmed."""
    preview = None
    if form.validate_on_submit() or context.get("at_once"):
        with form.showing_errors():
            if (consent := form.consent()) is not None:
                try:
                    return _report(act(consent), consent, verb, go_to)
                except Conflict as conflict:
                    form.blame(None, str(conflict))
            preview = act(None).dates
    asks_which = form.data.get("occurrence") or any(
        one.outlook.fit is Fit.AMBIGUOUS for one in preview or ()
    )
    stale = "confirmed" in request.form and not form.errors
    context |= {"preview": preview, "asks_which": asks_which, "stale": stale}
    return render_template(template, form=form, **context), form.status


def _report(
    outcome: SeriesResult, consent: Consent, verb: str, go_to: Callable[[SeriesResult], str]
) -> ResponseReturnValue:
    if outcome.done:
        flash(f"{verb} {count_of(len(outcome.done), 'date')}.", "success")
    for one in outcome.dates:
        if not one.done and consent.allowance(one) is not None:
            day = f"{one.day:%a} {one.day.day} {one.day:%b}"
            flash(f"{day} has changed since the preview. {one.outlook.detail}", "warning")
    return redirect(go_to(outcome), 303)


def dates_table(entries: Sequence[Entry], link: Callable[[Entry], str | None]) -> Table:
    days = [entry.meeting.day for entry in entries]
    closed = closed_days.between(min(days), max(days)) if days else {}

    def note(entry: Entry) -> str | None:
        day = entry.meeting.day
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
