"""The Utilization tab of the Capacity page, with its charts and its table of seat-hours."""

from typing import Any

from flask import render_template, request
from flask.typing import ResponseReturnValue

from bookables import clock
from bookables.core.i18n import _, lazy_gettext, pgettext
from bookables.core.spans import Span
from bookables.core.wallclock import add_days
from bookables.errors import Invalid
from bookables.services.capacity import availability
from bookables.services.monitoring import card_status, floating_gain, seat_hours, utilization
from bookables.services.monitoring.card_status import Use
from bookables.services.monitoring.groupings import Grouping
from bookables.web.base.formatting import zone
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Table, read_time
from bookables.web.monitoring import report_tables

# Each range has a label, its days before now and its days after now.
RANGES = {
    "day": (lazy_gettext("Day"), 0.5, 0.5),
    "week": (lazy_gettext("A week either way"), 7, 7),
    "30": (lazy_gettext("Last 30 days"), 30, 0),
    "90": (lazy_gettext("Last 90 days"), 90, 0),
    "ahead": (lazy_gettext("Next 30 days"), 0, 30),
}
KEPT_ARGUMENTS = ("range", "from", "to", "by")


def respond() -> ResponseReturnValue:
    chosen, window, problems = _chosen_range()
    by = next((by for by in Grouping if by == request.args.get("by")), Grouping.CATEGORY)
    kept = {key: value for key in KEPT_ARGUMENTS if (value := request.args.get(key))}
    context: dict[str, Any] = {
        "window": window,
        "by": by,
        "groupings": {
            Grouping.CATEGORY: _("By category"),
            Grouping.GROUP: _("By group"),
            Grouping.PROFILE: _("By profile"),
            Grouping.CLASS: _("By class"),
            Grouping.PERSON: _("By person"),
        },
        "kept": kept,
    }
    as_csv = request.args.get("format") == "csv"
    if problems and as_csv:
        raise Invalid(problems)
    # The page fetches the table of hours separately, since a long range is slow to add up.
    if as_csv or "HX-Request" in request.headers:
        gain = None if as_csv else floating_gain.report(actor(), window)
        return _hours_table(window, by).respond("monitoring/seat_hours.html", gain=gain, **context)
    cards = card_status.of_every_card()
    chart = utilization.chart(actor(), window, cards)
    page = render_template(
        "monitoring/utilization.html",
        model_charts={series.model: _chart_data(chart.times, series) for series in chart.series},
        step_minutes=chart.step_seconds // 60,
        cards={use: [each for each in cards if each.use is use] for use in Use},
        unread=card_status.unread_nodes(),
        ranges=RANGES,
        chosen=chosen,
        range_errors=problems,
        **context,
    )
    return page, 422 if problems else 200


def _chosen_range() -> tuple[str | None, Span, dict[str, str]]:
    """Returns the chosen preset's name, the range of time, and any errors by field.

    A range that was typed has no name. If it is invalid, the preset is used instead.
    """
    name = request.args.get("range", "") if request.args.get("range") in RANGES else "week"
    before, after = RANGES[name][1:]
    now = clock.now().replace(second=0, microsecond=0)
    preset = Span(add_days(now, -before, zone()), add_days(now, after, zone()))
    if not {"from", "to"} & request.args.keys():
        return name, preset, {}
    ends, problems = [], {}
    for key in ("from", "to"):
        try:
            ends.append(read_time(request.args.get(key, "")))
        except ValueError as error:
            problems[key] = str(error)
    if not problems:
        try:
            availability.check_window(Span(*ends))
            return None, Span(*ends), {}
        except Invalid as invalid:
            problems = invalid.fields
    return name, preset, problems


def _chart_data(times: list[int], series: utilization.ModelSeries) -> dict[str, Any]:
    """Returns one card model's chart, in the form that js/charts.js draws."""
    model = series.model.removeprefix("NVIDIA ")
    if series.simulated:
        available = _("%(model)s (simulated) available", model=model)
    else:
        available = _("%(model)s available", model=model)
    held = pgettext("chart line", "Held")
    lines = [
        {"label": available, "values": series.available, "stepped": True, "dashed": True},
        {"label": held, "values": series.held, "stepped": True, "filled": True},
    ]
    return {"times": times, "series": lines, "now": int(clock.now().timestamp())}


def _hours_table(window: Span, by: Grouping) -> Table:
    heading = _("Profile") if by is Grouping.PROFILE else report_tables.heading(by)
    columns = [
        Column("name", heading, lambda row: row.name),
        Column("booked", _("Hours booked"), lambda row: row.booked),
        Column("attached", _("Hours attached"), lambda row: row.attached),
        Column("measured", _("Hours measured"), lambda row: row.measured),
        Column("busy", _("Hours busy"), lambda row: row.busy),
        Column("refused", _("Hours refused"), lambda row: row.refused),
        Column("refusals", _("Refusals"), lambda row: row.refusals),
    ]
    rows = seat_hours.report(actor(), window, by)
    return Table(f"hours-by-{by}", rows, columns, "-booked", kept_arguments=KEPT_ARGUMENTS)
