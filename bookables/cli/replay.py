"""The `replay` command, which tries a file of requests on a chosen set of cards."""

import csv
import sys
from typing import BinaryIO

import click
from tqdm import tqdm

from bookables.services.capacity.replay import MAX_FILE_BYTES, Replay, read_cards, read_requests


@click.command()
@click.argument("file", metavar="REQUESTS.csv", type=click.File("rb"))
@click.option(
    "--cards",
    "models",
    required=True,
    multiple=True,
    metavar="MODEL=COUNT",
    help='The cards to try, such as "NVIDIA A40=8". Repeat it for more models.',
)
def replay(file: BinaryIO, models: tuple[str, ...]) -> None:
    """Show which requests some cards would serve, and where.

    The file has the columns id, profile, seats, start and end. A request with a later finish_by
    floats. No site data is touched.
    """
    cards, requests = read_cards(models), read_requests(file.read(MAX_FILE_BYTES + 1))
    run = Replay(cards, requests)
    progress = tqdm(requests, unit=" requests", leave=False, disable=None)
    accepted = [request for request in progress if run.decide(request)]
    run.advance()
    with_starts = any(request.finish_by for request in requests)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["id", "accepted", "cards", *(["start"] if with_starts else [])])
    card_hours = 0.0
    for request, placed, span in zip(requests, run.placements(), run.spans(), strict=True):
        seats = " ".join(f"{card}:{count}" for card, count in sorted(placed.items()))
        start = [span.start.isoformat() if span else ""] if with_starts else []
        writer.writerow([request.id, "yes" if placed else "no", seats, *start])
        share = sum(count / cards[card][request.profile] for card, count in placed.items())
        card_hours += share * request.span.minutes / 60
    for profile in sorted({r.profile for r in requests}.difference(*cards)):
        click.echo(f"Warning: none of these cards offers {profile}.", err=True)
    click.echo(
        f"Accepted {len(accepted):,} of {len(requests):,} requests, and refused "
        f"{len(requests) - len(accepted):,}. Cards: {len(cards):,}. "
        f"Card-hours served: {card_hours:,.1f}.",
        err=True,
    )
