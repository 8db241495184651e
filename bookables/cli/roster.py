"""The `users import` command."""

from typing import BinaryIO

import click

from bookables.cli.common import open_site, print_to_stderr
from bookables.cli.effects import print_effects
from bookables.services.base import uploads
from bookables.services.changes.roster import import_roster
from bookables.services.people import roster_import
from bookables.services.people.roster_columns import (
    Choice,
    ListColumn,
    UnclearColumns,
    parse_columns,
)
from bookables.services.people.roster_words import Meaning


@click.group()
def users() -> None:
    """People."""


@users.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--dry-run", is_flag=True, help="Show what each row would do; save nothing.")
@click.option("--replace-groups", is_flag=True, help="Take people out of groups not in their row.")
@click.option("--campus", is_flag=True, help="Give each account to its first campus sign-in.")
@click.option("--encoding", help="Such as cp1250, for a file whose encoding is guessed wrongly.")
@click.option(
    "--column",
    multiple=True,
    metavar="HEADING=MEANING",
    help=f"What the column with this heading or number holds: {', '.join(Meaning)}.",
)
@click.option("--no-header", is_flag=True, help="The first row is a person.")
@click.option("--drop-domain", is_flag=True, help="End each username before its @.")
def import_users(
    file: BinaryIO,
    dry_run: bool,
    replace_groups: bool,
    campus: bool,
    encoding: str | None,
    column: tuple[str, ...],
    no_header: bool,
    drop_domain: bool,
) -> None:
    """Add and update people from a CSV or xlsx file, and print a line per row.

    The columns are username, name, email, role, category and groups. Only the first is required.
    The exports of learning platforms and directories are recognised too.
    Rows with errors are left out, and make the exit status 1.
    """
    data, choice = uploads.read(file), Choice(parse_columns(column), no_header, drop_domain)
    options = roster_import.Options(encoding, replace_groups, campus, choice)
    with open_site():
        try:
            report, change = import_roster(None, data, options, dry_run=dry_run)
        except UnclearColumns as unclear:
            _print_columns(unclear.columns)
            raise click.ClickException(f"{unclear} {unclear.advice('--column ')}") from None
        print_effects(change)
    _print_columns([each for each in report.columns if each.is_interpreted])
    for line in report.lines:
        detail = f" ({line.detail})" if line.detail else ""
        click.echo(f"Line {line.line}: {line.username or '?'}: {line.outcome}{detail}")
    for note in report.all_notes:
        print_to_stderr(f"Note: {note}")
    print_to_stderr(report.summary + (" Dry run: nothing was saved." if dry_run else ""))
    if errors := [line for line in report.lines if line.outcome is roster_import.RowResult.ERROR]:
        listed = "".join(f"\nLine {line.line}: {line.problem}" for line in errors[:20])
        more = f"\nand {len(errors) - 20:,} more" if errors[20:] else ""
        raise click.ClickException(f"These rows are left out:{listed}{more}")


def _print_columns(columns: list[ListColumn]) -> None:
    for column in columns:
        meaning = "?" if column.is_unclear else column.meaning
        heading = f" “{column.heading}”" if column.heading else ""
        samples = " | ".join(column.samples)
        line = f"Column {column.number}{heading}: {meaning} ({samples})"
        print_to_stderr("".join(filter(str.isprintable, line)))
