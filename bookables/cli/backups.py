"""The `backup` and `restore` commands."""

from pathlib import Path

import click

from bookables.cli.common import open_site
from bookables.services.admin import backups


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Save the database and the secret key to one file, while the site runs."""
    with open_site():
        backups.back_up(file)
    click.echo(f"Saved {file}. It holds secrets, and not the desktops' disks.")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Overwrite a site that has data.")
def restore(file: Path, replace: bool) -> None:
    """Bring back a backup, all or nothing."""
    with open_site():
        backups.restore(file, replace=replace)
    click.echo("Restored. If the site is running and this is another site's backup, restart it.")
