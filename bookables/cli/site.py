"""The `apply` command, which applies a site file."""

from pathlib import Path

import click

from bookables.cli.common import open_site, print_to_stderr
from bookables.cli.effects import print_effects
from bookables.services.admin.sitefile.apply import apply_site
from bookables.services.admin.sitefile.schema import read_site_file


@click.command()
@click.argument("site_file", metavar="SITE.toml", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Check the file and list its changes; save none.")
def apply(site_file: Path, dry_run: bool) -> None:
    """Create or update what a site file names, all or nothing."""
    document = read_site_file(site_file)
    with open_site():
        report = apply_site(document, dry_run=dry_run)
        print_effects(report.change)
    for warning in report.warnings:
        print_to_stderr(f"Warning: {warning}")
    for name in report.changed:
        click.echo(f"{'Would set' if dry_run else 'Set'} {name}")
    ending = " Dry run: nothing was saved." if dry_run else ""
    click.echo(f"{len(report.changed)} changed, {report.unchanged} unchanged.{ending}")
