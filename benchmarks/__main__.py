"""python -m benchmarks: the planner against its targets. Exits with 1 if one is missed."""

import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median, quantiles

import click

from benchmarks import replays, stored
from benchmarks.workloads import MIXES, generate
from bookables.services.capacity.replay import ReplayRequest, read_requests

METHOD = """\
Each week is replayed in a fresh process, on NVIDIA A40 cards. A refusal is unexplained if the
accepted seats and the new ones fit by count at every instant. The replayed week is then stored in
SQLite. Availability is the median of 15 reads. Slots are random hours of random profiles, each
asked of the site and taken back. Times are wall-clock unless they say CPU."""

# A measure, its value in words, and whether it meets its target, where it has one.
Line = tuple[str, str, bool | None]


def _replay_lines(cards: int, outcome: replays.Outcome) -> Iterator[Line]:
    times, small = outcome.decisions, cards <= 8
    share = outcome.unexplained / len(times)
    yield "Unexplained, at most 2%", f"{outcome.unexplained} ({share:.2%})", share <= 0.02
    served = outcome.card_hours / outcome.card_hours_by_count
    hours = f"{outcome.card_hours:,.0f} of {outcome.card_hours_by_count:,.0f} ({served:.1%})"
    yield "Card-hours, at least 98%", hours, served >= 0.98
    middle, slow, worst = median(times), quantiles(times, n=100)[-1], max(times)
    yield (
        "Decision" + (", 5 ms / 1 s / 2 s" if small else ""),
        f"median {middle * 1000:.2f} ms, 99% {slow:.3f} s, longest {worst:.2f} s",
        (middle < 0.005 and slow < 1 and worst <= 2) if small else None,
    )
    yield (
        "Whole replay, " + ("30 s" if small else "5 min and 500 MB"),
        f"{sum(times):.1f} s ({outcome.cpu_seconds:.1f} s CPU), {outcome.peak_mb:.0f} MB",
        sum(times) < (30 if small else 300) and outcome.peak_mb < 500,
    )


def _site_lines(site: stored.SiteOutcome) -> Iterator[Line]:
    yield (
        "A week's availability, 50 ms",
        f"{site.availability * 1000:.1f} ms ({site.availability_cpu * 1000:.1f} ms CPU), "
        f"over {site.bookings:,} bookings",
        site.availability < 0.05,
    )
    yield "A desktop's calendar", f"{site.calendar * 1000:.0f} ms", None
    wrong = site.shown_free_but_refused + site.shown_full_but_accepted
    yield (
        "Calendar disagrees, under 2%",
        f"{wrong} of {site.slots} slots ({site.shown_free_but_refused} shown free, "
        f"{site.shown_full_but_accepted} shown full); {site.full_slots} were refused",
        wrong < 0.02 * site.slots,
    )
    for name, times in (("Booking", site.accepted), ("Refusal with advice", site.refused)):
        if times:
            words = f"median {median(times) * 1000:.0f} ms, longest {max(times) * 1000:.0f} ms"
            yield f"{name}, stored", f"{words}, of {len(times)}", None


def _report(name: str, cards: int, requests: Sequence[ReplayRequest], slots: int) -> bool:
    click.echo(f"\n{name}: {cards} cards, {len(requests):,} requests")
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        outcome = pool.submit(replays.measure, cards, requests).result()
    lines = list(_replay_lines(cards, outcome))
    if slots:
        lines += _site_lines(stored.measure(cards, requests, outcome.placements, slots))
    for measure, value, met in lines:
        click.echo(f"  {'' if met is None else 'met' if met else 'MISSED':7}{measure:33}{value}")
    return all(met is not False for _, _, met in lines)


@click.command()
@click.option("--cards", multiple=True, default=[8, 80], type=click.IntRange(1), show_default=True)
@click.option("--mix", "mixes", multiple=True, default=list(MIXES), type=click.Choice(list(MIXES)))
@click.option("--seed", default=1, show_default=True)
@click.option("--csv", type=click.Path(exists=True, path_type=Path), help="Use these requests.")
@click.option("--slots", default=400, show_default=True, help="0 leaves out the database.")
def main(cards: list[int], mixes: list[str], seed: int, csv: Path | None, slots: int) -> None:
    click.echo(METHOD)
    met = []
    for count in cards:
        if csv:
            met.append(_report(csv.name, count, read_requests(csv.read_bytes()), slots))
        for mix in () if csv else mixes:
            met.append(_report(mix, count, generate(MIXES[mix], count, seed), slots))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
