"""The `doctor` command, and the `helper` command that writes the host helper."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from bookables.application import create_headless_app
from bookables.services.admin import doctor as checks
from bookables.settings import Settings


@click.command()
def doctor() -> None:
    """Check the site and its nodes, and print the fix for each problem. Changes nothing."""
    problems = 0
    for heading, findings in _examine(Settings.from_environment()):
        click.echo(heading)
        for finding in findings:
            mark = click.style("FAIL", "red") if finding.fix else click.style("ok  ", "green")
            click.echo(f"  {mark} {finding.subject}: {finding.text}")
            if finding.fix:
                click.echo(f"       Fix: {finding.fix}")
                problems += 1
    if problems:
        sys.exit(f"Found {problems} problem{'s' * (problems > 1)}.")
    click.echo("No problems.")


@click.command()
@click.argument("file", type=click.Path(path_type=Path, dir_okay=False))
def helper(file: Path) -> None:
    """Write the host helper, one file that needs only Python, to install on a node."""
    file.write_bytes(checks.helper_program())
    file.chmod(0o755)
    click.echo(f"Wrote {file}. Install it on each node as {checks.HELPER_PATH}, owned by root.")


def _examine(settings: Settings) -> Iterator[tuple[str, list[checks.Finding]]]:
    if missing := checks.missing_site(settings):
        yield "Site", [missing]
        return
    with create_headless_app(settings).app_context():
        yield from checks.examine()
