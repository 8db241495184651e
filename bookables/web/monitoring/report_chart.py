"""Lays out the report's chart: a bar of used hours for each period, split among the top rows."""

from dataclasses import dataclass
from itertools import accumulate

from bookables.core.i18n import _
from bookables.services.monitoring.groupings import Grouping, Label
from bookables.services.monitoring.periods import Period
from bookables.services.monitoring.report import Report, Row

# css/capacity.css has a colour for each of these series, and a grey for all the others together.
MOST_SERIES = 6
OTHERS = "others"


@dataclass(frozen=True)
class Block:
    name: str
    colour: str
    hours: float
    # Both are percentages of the chart's height.
    top: float
    height: float


@dataclass(frozen=True)
class Bar:
    period: Period
    total: Row
    blocks: list[Block]


@dataclass(frozen=True)
class Chart:
    # The name and colour of each series.
    legend: list[tuple[str, str]]
    bars: list[Bar]


def lay_out(report: Report) -> Chart:
    # Groups overlap, so their hours cannot be stacked.
    used = [r for r in report.whole.rows if r.used_seconds and report.by is not Grouping.GROUP]
    top = [Label(row.name, row.code) for row in used[:MOST_SERIES]]
    legend = [(label.name, str(number)) for number, label in enumerate(top)]
    if used[MOST_SERIES:]:
        legend.append((_("All others"), OTHERS))
    legend = legend or [(_("Hours used"), "0")]
    tallest = max((part.total.used_seconds for part in report.periods.values()), default=0)
    bars = []
    for period, part in report.periods.items():
        seconds = [part.by_label.get(label, Row()).used_seconds for label in top]
        seconds.append(part.total.used_seconds - sum(seconds))
        blocks = [
            Block(*series, own / 3600, 100 - 100 * stacked / tallest, 100 * own / tallest)
            for series, own, stacked in zip(legend, seconds, accumulate(seconds), strict=False)
            if own
        ]
        bars.append(Bar(period, part.total, blocks))
    return Chart(legend, bars)
