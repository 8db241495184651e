"""The `users import` command."""

from typing import BinaryIO

import click

from bookables.cli.common import open_site, print_to_stderr
from bookables.cli.effects import print_effects
from bookables.services.base import uploads
from bookables.services.changes.roster import import_roster
from bookables.services.people import roster_import


@click.group()
def users() -> None:
    """People."""


@users.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--dry-run", is_flag=True, help="Show what each row would do; save nothing.")
@click.option("--replace-groups", is_flag=True, help="Take people out of groups not in their row.")
@click.option("--campus", is_flag=True, help="Give each account to its first campus sign-in.")
@click.option("--encoding", help="Such as cp1250, for a file whose encoding is guessed wrongly.")
def import_users(
    file: BinaryIO, dry_run: bool, replace_groups: bool, campus: bool, encoding: str | None
) -> None:
    """Add and update people from a CSV or xlsx file, and print a line per row.

    The columns are username, name, email, role, category and groups. Only the first is required.
    Rows with errors are left out, and make the exit status 1.
    """
    data, options = uploads.read(file), roster_import.Options(encoding, replace_groups, campus)
    with open_site():
        report, change = import_roster(None, data, options, dry_run=dry_run)
        print_effects(change)
    for line in report.lines:
        detail = f" ({line.detail})" if line.detail else ""
        click.echo(f"Line {line.line}: {line.username or '?'}: {line.outcome}{detail}")
    for note in report.notes:
        print_to_stderr(f"Note: {note}")
    print_to_stderr(report.summary + (" Dry run: nothing was saved." if dry_run else ""))
    if errors := [line for line in report.lines if line.outcome is roster_import.RowResult.ERROR]:
        listed = "".join(f"\nLine {line.line}: {line.problem}" for line in errors[:20])
        more = f"\nand {len(errors) - 20:,} more" if errors[20:] else ""
        raise click.ClickException(f"These rows are left out:{listed}{more}")
