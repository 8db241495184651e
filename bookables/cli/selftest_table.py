"""Prints the progress and the results of a self-test."""

import click

from bookables.cli.common import print_to_stderr
from bookables.models.self_tests import PROFILE_STAGES, Outcome, SelfTest
from bookables.services.resources import self_test_results
from bookables.services.resources.self_test_results import Row

_COLOURS = {Outcome.PASSED: "green", Outcome.FAILED: "red"}


class Progress:
    """Prints a line whenever the test is found at another stage."""

    def __init__(self) -> None:
        self._line = ""

    def show(self, test: SelfTest) -> None:
        rows = self_test_results.rows_of(test)
        lines = (f"{_subject(row)}: {row.activity}..." for row in rows if row.activity)
        if (line := next(lines, self._line)) != self._line:
            self._line = line
            print_to_stderr(line)


def print_results(test: SelfTest) -> None:
    rows = self_test_results.rows_of(test)
    stages = [stage.capitalize() for stage in PROFILE_STAGES]
    table = [["Card", "Profile", *stages, "Seen as", "Result"], *map(_cells, rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    timings = range(2, 2 + len(stages))
    click.echo()
    for *cells, result in table:
        padded = (
            c.rjust(widths[n]) if n in timings else c.ljust(widths[n]) for n, c in enumerate(cells)
        )
        click.echo("  ".join([*padded, result]))
    click.echo("\nTimes are in seconds.")
    for row in rows:
        if row.reason:
            click.echo(f"{_subject(row)}: {row.reason}")
    for finding in test.findings or ():
        click.echo(f"The node's own check of {finding['subject']}: {finding['text']}")
        click.echo(f"  Fix: {finding['fix']}")
    if caveat := self_test_results.caveat(test.node):
        click.echo(caveat)


def _cells(row: Row) -> list[str]:
    times = [
        f"{row.seconds[stage]:.1f}"
        if stage in row.seconds
        else "FAIL"
        if row.failed_at(stage)
        else "-"
        for stage in PROFILE_STAGES
    ]
    result = f"failed: {row.failure}" if row.failure else row.outcome.value
    result = click.style(result, _COLOURS.get(row.outcome))
    return [row.card.label, row.title or "-", *times, row.seen_as or "-", result]


def _subject(row: Row) -> str:
    return ", ".join(filter(None, [row.card.label, row.title]))
