"""python -m benchmarks: the planner against its targets. Exits with 1 if one is missed."""

import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median, quantiles

import click

from benchmarks import replays, stored
from benchmarks.workloads import MIXES, generate, with_research_floating
from bookables.services.capacity.replay import ReplayRequest, read_requests

METHOD = """\
Each week is replayed in a fresh process, on NVIDIA A40 cards. A refusal is unexplained if the
accepted seats and the new ones fit by count at every instant. The replayed week is then stored in
a database. Availability is the median of 15 reads. Slots are random hours of random profiles, each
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
    yield "Bookings stored", f"{site.bookings:,}", None
    yield from site.views
    wrong = site.shown_free_but_refused + site.shown_full_but_accepted
    yield (
        "Calendar disagrees, under 2%",
        f"{wrong} of {site.slots} slots ({site.shown_free_but_refused} shown free, "
        f"{site.shown_full_but_accepted} shown full); {site.full_slots} were refused",
        wrong < 0.02 * site.slots,
    )
    for name, times in (("Booking", site.accepted), ("Refusal, 0.2 s / 1 s", site.refused)):
        if times:
            words = f"median {median(times) * 1000:.0f} ms, longest {max(times) * 1000:.0f} ms"
            met = (median(times) <= 0.2 and max(times) <= 1) if times is site.refused else None
            yield name, f"{words}, of {len(times)}", met


def _report(
    name: str, cards: int, requests: Sequence[ReplayRequest], slots: int, *, postgres: bool
) -> bool:
    click.echo(f"\n{name}: {cards} cards, {len(requests):,} requests")
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        outcome = pool.submit(replays.measure, cards, requests).result()
    # The count that a replay is judged against knows only fixed times.
    floats = any(request.floats for request in requests)
    lines = [] if floats else list(_replay_lines(cards, outcome))
    if slots:
        placed, spans = outcome.placements, outcome.spans
        lines += _site_lines(
            stored.measure(cards, requests, placed, slots, spans, postgres=postgres)
        )
    for measure, value, met in lines:
        click.echo(f"  {'' if met is None else 'met' if met else 'MISSED':7}{measure:33}{value}")
    return all(met is not False for _, _, met in lines)


@click.command()
@click.option("--cards", multiple=True, default=[8, 80], type=click.IntRange(1), show_default=True)
@click.option("--mix", "mixes", multiple=True, default=list(MIXES), type=click.Choice(list(MIXES)))
@click.option("--seed", default=1, show_default=True)
@click.option("--csv", type=click.Path(exists=True, path_type=Path), help="Use these requests.")
@click.option("--slots", default=400, show_default=True, help="0 leaves out the database.")
@click.option("--floating", is_flag=True, help="Let the research bookings end 48 hours later.")
@click.option("--postgresql", is_flag=True, help="Store the week in PostgreSQL.")
def main(
    cards: list[int],
    mixes: list[str],
    seed: int,
    csv: Path | None,
    slots: int,
    floating: bool,
    postgresql: bool,
) -> None:
    click.echo(METHOD)
    met = []
    for count in cards:
        if csv:
            weeks = {csv.name: read_requests(csv.read_bytes())}
        else:
            weeks = {mix: generate(MIXES[mix], count, seed) for mix in mixes}
        for name, week in weeks.items():
            requests = with_research_floating(week) if floating else week
            met.append(_report(name, count, requests, slots, postgres=postgresql))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
