"""The `install` command."""

import click


@click.command(hidden=True)
def install() -> None:
    raise click.ClickException("This command is not built yet.")
