"""The `selftest` command."""

import click


@click.command(hidden=True)
def selftest() -> None:
    raise click.ClickException("This command is not built yet.")
