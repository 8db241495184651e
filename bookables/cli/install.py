"""The `install` commands, which set up the site's server and its nodes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from bookables.services.admin.install import nodes, server


def careful_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `--dry-run` and `--overwrite` to a command."""
    dry_run = click.option("--dry-run", is_flag=True, help="Only show what would change.")
    overwrite = click.option(
        "--overwrite", is_flag=True, help="Replace files that you have edited, and keep copies."
    )
    return dry_run(overwrite(command))


@click.group()
def install() -> None:
    """Set up the server or a node under systemd. Safe to repeat."""


@install.command("server")
@click.argument("name", required=False)
@careful_options
def install_server(name: str | None, dry_run: bool, overwrite: bool) -> None:
    """Set this computer up to run the site, and start the site.

    NAME is the site's host name, such as gpu.example.edu. Without it, nginx is left alone.
    """
    server.install(name, click.echo, dry_run=dry_run, overwrite=overwrite)


@install.command("node")
@click.argument("login", metavar="[USER@HOST]", required=False)
@click.option("--pause", multiple=True, metavar="UNIT", help="Stop it while a card changes mode.")
@click.option(
    "--key",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The site's public SSH key, if not the one that `install server` made.",
)
@click.option("--print", "as_script", is_flag=True, help="Print a Python script to run on a node.")
@careful_options
def install_node(
    login: str | None,
    pause: tuple[str, ...],
    key: Path | None,
    as_script: bool,
    dry_run: bool,
    overwrite: bool,
) -> None:
    """Set up a node over SSH, or without USER@HOST, this computer.

    USER is root, or may use sudo with no password.
    """
    if login and as_script:
        raise click.UsageError("Give either USER@HOST or --print.")
    site_key = nodes.site_key(key) if login or as_script or key else None
    options = nodes.options(site_key, pause, dry_run=dry_run, overwrite=overwrite)
    if as_script:
        click.echo(nodes.script_for(options), nl=False)
    elif login:
        nodes.install_over_ssh(login, options, click.echo)
    else:
        nodes.install_here(options, click.echo)
