"""Measures how much one person, row or node delays everyone else."""

import sys
from contextlib import ExitStack
from functools import cache

import click

from benchmarks.fairness import background, long_writes, requests, waiting
from benchmarks.fairness.measuring import Bench, Case, Figure, campus

# Each module of cases has a `CASES` of its own, which maps a name to a case.
CASES: dict[str, Case] = {
    **requests.CASES,
    **background.CASES,
    **waiting.CASES,
    **long_writes.CASES,
}


def _print(figure: Figure) -> bool:
    """Prints the figure's line, and returns whether it met its target."""
    met = figure.disturbed <= figure.target
    values = (figure.undisturbed, figure.disturbed, figure.target)
    cells = ("" if value is None else f"{value:.3g} {figure.unit}" for value in values)
    line = "".join(f"{cell:>13}" for cell in cells)
    click.echo(f"{figure.name:<64}{line}  {'met' if met else 'MISSED'}")
    return met


@click.command(help=f"{__doc__} With no CASES, it runs them all.")
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--small", is_flag=True, help="Use a small site and less work, to try a case out.")
def main(cases: tuple[str, ...], small: bool) -> None:
    click.echo(f"{'':<64}{'Undisturbed':>13}{'Disturbed':>13}{'Target':>13}")
    with ExitStack() as stack:
        bench = Bench(cache(lambda: stack.enter_context(campus(small=small))), small=small)
        met = [_print(figure) for name in cases or CASES for figure in CASES[name](bench)]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
