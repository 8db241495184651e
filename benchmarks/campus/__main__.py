"""Measures a site of the usual size, and then one of ten times that size."""

import os
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from sqlalchemy import select

from benchmarks.campus import bursts, consoles, filled_sites, idling, pages
from benchmarks.campus.filling import HOUR, USUAL, Size
from benchmarks.campus.serving import Served, serving, until
from bookables import clock
from bookables.cli.common import open_site
from bookables.core.spans import Span
from bookables.models.desktops import Desktop, Power
from bookables.models.hardware import Node

PARTS = ("pages", "rush", "starts", "idle", "consoles", "tenfold")
FACTOR = 10
PAGE_MILLISECONDS = 100
LARGE_LIST_MILLISECONDS, LARGE_IDLE_PERCENT = 150, 3


class Report:
    def __init__(self) -> None:
        self.missed = False
        self._usual: dict[str, float] = {}

    def add(
        self,
        name: str,
        value: float,
        unit: str,
        target: float | None,
        growth: int = FACTOR,
        *,
        large: float | None = None,
    ) -> None:
        """A figure's second coming is from the large site.

        Its target there is `large`, or else `growth` times the first figure.
        """
        if name in self._usual:
            target = large or growth * self._usual[name]
        self._usual.setdefault(name, value)
        verdict = (
            "" if target is None else f"{'met' if value <= target else 'MISSED':7}{target:.4g}"
        )
        self.missed |= "MISSED" in verdict
        click.echo(f"  {name:<48}{value:>9.4g} {unit:<4}{verdict}")


@contextmanager
def _site_of(size: Size, folder: Path, *, postgresql: bool) -> Iterator[Served]:
    sizes = ", ".join(f"{amount:,} {name}" for name, amount in vars(size).items())
    click.echo(f"{sizes}, on {'PostgreSQL' if postgresql else 'SQLite'}")
    with filled_sites.copy_of(size, folder, postgresql=postgresql) as settings, open_site(settings):
        # Or the disk would still be writing the copy during the first measures.
        os.sync()
        copied = clock.real_now()
        with serving(settings) as site:
            until(0, select(Desktop.id).where(Desktop.power != Power.STOPPED))
            until(0, select(Node.id).where(Node.polled_at < copied))
            yield site


def _measure(site: Served, parts: Collection[str], report: Report) -> None:
    first = clock.now().replace(minute=0, second=0, microsecond=0) + 2 * HOUR
    small, large = (Span(first + n * HOUR, first + (n + 1) * HOUR) for n in (0, 2))
    if "pages" in parts:
        for name in pages.PAGES:
            limit = None if name in pages.PERSONAL else LARGE_LIST_MILLISECONDS
            took = pages.milliseconds(site, name)
            report.add(f"{name}, 95%", took, "ms", PAGE_MILLISECONDS, 2, large=limit)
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
        report.add("Idle, share of a core", percent, "%", 2, large=LARGE_IDLE_PERCENT)
        report.add("Idle, PSS", megabytes, "MB", 500, FACTOR)


def _measure_with_consoles(site: Served, report: Report) -> None:
    with consoles.open_consoles(site):
        for name in pages.PAGES:
            took = pages.milliseconds(site, name)
            report.add(f"{name}, 95%, 100 consoles", took, "ms", PAGE_MILLISECONDS)


@click.command(help=f"{__doc__} With no PARTS, it does them all.")
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--postgresql", is_flag=True, help="Start PostgreSQL, and run the sites on it.")
@click.option(
    "--sites",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Keep the filled sites in this folder, and use those that it already has.",
)
def main(parts: tuple[str, ...], postgresql: bool, sites: Path | None) -> None:
    parts, report = parts or PARTS, Report()
    with tempfile.TemporaryDirectory() as scratch:
        # PostgreSQL runs as a user of its own when the benchmark runs as root.
        Path(scratch).chmod(0o755)
        (folder := sites or Path(scratch)).mkdir(parents=True, exist_ok=True)
        with _site_of(USUAL, folder, postgresql=postgresql) as site:
            _measure(site, parts, report)
            if "consoles" in parts:
                _measure_with_consoles(site, report)
        if "tenfold" in parts:
            with _site_of(USUAL.times(FACTOR), folder, postgresql=postgresql) as site:
                _measure(site, parts, report)
    sys.exit(report.missed)


if __name__ == "__main__":
    main()
