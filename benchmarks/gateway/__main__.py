"""Measures the gateway beside direct connections, on a local node and on one reached over SSH."""

import sys

import click

from benchmarks.gateway.frames import frames
from benchmarks.gateway.latency import latency
from benchmarks.gateway.measuring import Case, Figure, served
from benchmarks.gateway.streams import streams
from benchmarks.gateway.transfers import transfers

CASES: dict[str, Case] = {
    "latency": latency,
    "frames": frames,
    "transfers": transfers,
    "streams": streams,
}
NODES = {"local": "A local node", "ssh": "A node reached over SSH"}


def _print(figure: Figure) -> bool:
    """Prints the figure's line, and returns whether it met its target."""
    values = (figure.direct, figure.gateway)
    cells = "".join(f"{'' if v is None else f'{v:.3g} {figure.unit}':>12}" for v in values)
    verdict = ("met" if figure.met else "MISSED") if figure.target else ""
    click.echo(f"{figure.name:<56}{cells}{figure.target:>16}  {verdict}")
    return figure.met


@click.command(help=f"{__doc__} It needs root. With no CASES, it runs them all.")
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--node", type=click.Choice(list(NODES)), help="Measure only this kind of node.")
def main(cases: tuple[str, ...], node: str | None) -> None:
    met = []
    for kind in [node] if node else NODES:
        with served(over_ssh=kind == "ssh") as bench:
            click.echo(f"{NODES[kind]:<56}{'Direct':>12}{'Gateway':>12}{'Target':>16}")
            met += [_print(figure) for name in cases or CASES for figure in CASES[name](bench)]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
