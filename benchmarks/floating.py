"""python -m benchmarks.floating: what floating gains. Exits with 1 if a target is missed."""

import sys
import time
from collections.abc import Sequence

import click

from benchmarks.workloads import MIXES, MODEL, SEATS, ByCount, generate, with_research_floating
from bookables.services.capacity.replay import Replay, ReplayRequest, read_cards

TARGET = 1.10
METHOD = """\
Each week is replayed on NVIDIA A40 cards, with its research bookings free to end 48 hours later.
The limit for fixed times accepts every request that fits by count, which no real placement beats by
more than chance."""


def _limit_for_fixed_times(cards: int, requests: Sequence[ReplayRequest]) -> tuple[float, int]:
    """Returns the card-hours and the number of requests that are served."""
    count, served = ByCount(cards, requests, SEATS), 0
    for request in requests:
        if count.fits(request):
            count.add(request)
            served += 1
    return count.card_hours, served


def _report(cards: int, mix: str, seed: int) -> bool:
    fixed = generate(MIXES[mix], cards, seed)
    requests, began = with_research_floating(fixed), time.process_time()
    replay = Replay(read_cards([f"{MODEL}={cards}"]), requests)
    served = [request for request in requests if replay.decide(request)]
    seconds = time.process_time() - began
    hours = sum(r.seats / SEATS[r.profile] * r.span.minutes / 60 for r in served)
    fixed_hours, fixed_served = _limit_for_fixed_times(cards, fixed)
    met = hours >= TARGET * fixed_hours and len(served) >= fixed_served
    click.echo(
        f"  {'met' if met else 'MISSED':7}seed {seed:<4}{hours / fixed_hours:.3f} times the "
        f"card-hours; {len(served):,} requests against {fixed_served:,}; {seconds:.1f} s CPU"
    )
    return met


@click.command()
@click.option("--cards", default=8, type=click.IntRange(1), show_default=True)
@click.option("--mix", default="campus", type=click.Choice(list(MIXES)), show_default=True)
@click.option("--seeds", default=20, type=click.IntRange(1), show_default=True)
def main(cards: int, mix: str, seeds: int) -> None:
    click.echo(f"{METHOD}\n\n{mix}: {cards} cards. At least {TARGET:.2f}, with no fewer requests.")
    met = [_report(cards, mix, seed) for seed in range(1, seeds + 1)]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
