"""Imports a roster, and follows its changes of role, category and groups through to bookings."""

from bookables.db import fetch_all, stop_reading, writing
from bookables.models.people import User
from bookables.services.base import permissions
from bookables.services.base.tables.reading import read_table
from bookables.services.changes import stakeholders
from bookables.services.changes.site_changes import NO_EFFECT, SiteChange, site_change
from bookables.services.people.roster_import import LAYOUT, Line, Options, Report, RosterImport

CAUSE = "Your role, category or groups have changed, and its card is no longer open to you."


def import_roster(
    actor: User | None, data: bytes, options: Options, *, dry_run: bool = False, expected: str = ""
) -> tuple[Report, SiteChange]:
    """Imports the file, or with `dry_run` only reports what it would do.

    The few rows that can cost a booking are saved first, as one site change. `expected` is the
    fingerprint of that change's preview.
    """
    if actor is not None:
        permissions.require_staff(actor)
    if options.campus:
        permissions.require_admin(actor)
    stop_reading()
    sheet, change = read_table(data, LAYOUT, options.encoding), SiteChange()
    if dry_run:
        lines = RosterImport(actor, options).plan(sheet.rows)
        if costly := _costly_lines(lines):
            with site_change(actor, CAUSE, dry_run=True) as change:
                RosterImport(actor, options).save(costly)
        return Report(lines, sheet.notes), change
    with writing():
        work = RosterImport(actor, options)
        lines = work.plan(sheet.rows)
        if (costly := _costly_lines(lines)) or expected not in ("", NO_EFFECT):
            with site_change(actor, CAUSE, expected=expected) as change:
                work.save(costly)
            # The site change has expired the loaded users, which are quicker to read all at once.
            work = RosterImport(actor, options)
        saved = {line.line for line in costly}
        work.save([line for line in lines if line.line not in saved])
    return Report(lines, sheet.notes), change


def _costly_lines(lines: list[Line]) -> list[Line]:
    """Returns the lines that regroup someone who has bookings or classes."""
    at_stake = set(fetch_all(stakeholders.usernames()))
    return [
        line
        for line in lines
        if line.username in at_stake and line.changes.keys() & {"role", "category", "groups"}
    ]
