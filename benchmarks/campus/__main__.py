"""Measures a site of the usual size, and then one of ten times that size."""

import os
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from sqlalchemy import select

from benchmarks.campus import bursts, consoles, idling, pages
from benchmarks.campus.filling import HOUR, USUAL, Size, fill
from benchmarks.campus.serving import Served, serving, until
from bookables import clock
from bookables.cli.common import open_site
from bookables.core.spans import Span
from bookables.models.desktops import Desktop, Power
from bookables.models.hardware import Node
from bookables.settings import Settings

PARTS = ("pages", "rush", "starts", "idle", "consoles", "tenfold")
FACTOR = 10
PAGE_MILLISECONDS = 100


class Report:
    def __init__(self) -> None:
        self.missed = False
        self._usual: dict[str, float] = {}

    def add(self, name: str, value: float, unit: str, target: float | None, growth: int) -> None:
        """A figure's second coming is from the large site, and may be `growth` times the first."""
        if name in self._usual:
            target = growth * self._usual[name]
        self._usual.setdefault(name, value)
        verdict = (
            "" if target is None else f"{'met' if value <= target else 'MISSED':7}{target:.4g}"
        )
        self.missed |= "MISSED" in verdict
        click.echo(f"  {name:<48}{value:>9.4g} {unit:<4}{verdict}")


@contextmanager
def _site_of(size: Size) -> Iterator[Served]:
    click.echo(", ".join(f"{amount:,} {name}" for name, amount in vars(size).items()))
    with tempfile.TemporaryDirectory() as folder:
        (offset := Path(folder, "clock")).write_text("0")
        settings = Settings(Path(folder, "home"), clock_file=offset)
        with open_site(settings):
            fill(size)
            # Or the disk would still be writing all that during the first measures.
            os.sync()
            filled = clock.real_now()
            with serving(settings) as site:
                until(0, select(Desktop.id).where(Desktop.power != Power.STOPPED))
                until(0, select(Node.id).where(Node.polled_at < filled))
                yield site


def _measure(site: Served, parts: Collection[str], report: Report) -> None:
    first = clock.now().replace(minute=0, second=0, microsecond=0) + 2 * HOUR
    small, large = (Span(first + n * HOUR, first + (n + 1) * HOUR) for n in (0, 2))
    if "pages" in parts:
        for name in pages.PAGES:
            growth = 2 if name in pages.PERSONAL else FACTOR
            took = pages.milliseconds(site, name)
            report.add(f"{name}, 95%", took, "ms", PAGE_MILLISECONDS, growth)
        for name, count in pages.query_counts(site).items():
            report.add(f"{name}, queries", count, "", None, 1)
    if "rush" in parts:
        report.add("A rush of 200, all answered", bursts.rush(site, large), "s", 5, FACTOR)
    if "starts" in parts:
        calls, _ = bursts.start_together(site, small, 30)
        report.add("30 start calls, 95%", calls, "s", 1, FACTOR)
        _, running = bursts.start_together(site, large, 400)
        report.add("400 starts, all running", running, "s", 15, FACTOR)
    if "idle" in parts:
        percent, megabytes = idling.cost(site.pid)
        report.add("Idle, share of a core", percent, "%", 2, FACTOR)
        report.add("Idle, PSS", megabytes, "MB", 500, FACTOR)


@click.command(help=f"{__doc__} With no PARTS, it does them all.")
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
def main(parts: tuple[str, ...]) -> None:
    parts, report = parts or PARTS, Report()
    with _site_of(USUAL) as site:
        _measure(site, parts, report)
        if "consoles" in parts:
            with consoles.open_consoles(site):
                for name in pages.PAGES:
                    took = pages.milliseconds(site, name)
                    report.add(f"{name}, 95%, 100 consoles", took, "ms", PAGE_MILLISECONDS, 1)
    if "tenfold" in parts:
        with _site_of(USUAL.times(FACTOR)) as site:
            _measure(site, parts, report)
    sys.exit(report.missed)


if __name__ == "__main__":
    main()
