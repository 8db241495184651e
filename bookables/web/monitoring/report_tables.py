"""The report's tables, for its page and as CSV."""

import csv
import io
from operator import attrgetter
from typing import Any

from flask import Response

from bookables.core.i18n import _, pgettext
from bookables.services.monitoring.groupings import Grouping
from bookables.services.monitoring.report import Report
from bookables.web.base.tables import Column, spreadsheet_cell

# The heading, in CSV, of the column that tells apart rows with the same name.
_CODES = {Grouping.PROFILE: "Profile", Grouping.CLASS: "Class id", Grouping.PERSON: "Username"}


def heading(by: Grouping) -> str:
    return {
        Grouping.CATEGORY: _("Category"),
        Grouping.GROUP: _("Group"),
        Grouping.PROFILE: _("Resource"),
        Grouping.CLASS: _("Class"),
        Grouping.PERSON: _("Person"),
    }[by]


def columns(report: Report, *, for_csv: bool) -> list[Column]:
    """Returns the columns of the whole report's rows."""
    found = [Column("name", heading(report.by), attrgetter("name"))]
    if for_csv and report.by in _CODES:
        found.append(Column("code", _CODES[report.by], attrgetter("code")))
    found.append(Column("booked", _("Hours booked"), attrgetter("booked")))
    found.append(Column("used", _("Hours used"), attrgetter("used")))
    if report.currency:
        label = f"Cost ({report.currency})" if for_csv else pgettext("money", "Cost")
        found.append(Column("cost", label, attrgetter("cost")))
    label = "Storage now (GiB)" if for_csv else _("Storage now")
    return [*found, Column("storage", label, attrgetter("storage_gib"))]


def as_csv(report: Report, *, split: bool) -> Response:
    """Returns the rows as a download. With `split`, each period has its own, with no storage."""
    shown = columns(report, for_csv=True)
    lines: list[list[Any]]
    if split:
        shown = shown[:-1]
        lines = [["Period", "First day", "Last day", *(column.label for column in shown)]] + [
            [period.name, period.first_day, period.last_day, *(c.value(row) for c in shown)]
            for period, part in report.periods.items()
            for row in part.rows
        ]
    else:
        lines = [[column.label for column in shown]]
        lines += [[column.value(row) for column in shown] for row in report.whole.rows]
    text = io.StringIO()
    csv.writer(text).writerows(map(spreadsheet_cell, line) for line in lines)
    disposition = {"Content-Disposition": f'attachment; filename="{file_name(report)}.csv"'}
    # The byte-order mark makes Excel read UTF-8.
    return Response("\ufeff" + text.getvalue(), 200, disposition, "text/csv")


def file_name(report: Report) -> str:
    """Returns a name such as "report-by-class-2027-02-01-to-2027-06-30"."""
    shown = list(report.periods)
    days = f"-{shown[0].first_day}-to-{shown[-1].last_day}" if shown else ""
    return f"report-by-{report.by}{days}"
