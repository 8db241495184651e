"""Imports a roster, and follows its changes of role, category and groups through to bookings."""

from collections.abc import Callable, Sequence
from functools import partial

from bookables import costly_requests
from bookables.core.messages import Message
from bookables.db import fetch_all, let_others_write, stop_reading, writing
from bookables.models.people import User
from bookables.services.base import permissions
from bookables.services.changes import stakeholders
from bookables.services.changes.site_changes import NO_EFFECT, SiteChange, site_change
from bookables.services.people.roster_columns import ListedPerson, read_people
from bookables.services.people.roster_import import (
    Line,
    Options,
    Report,
    RosterImport,
    RowResult,
    match_accounts,
)

# Between batches of this many rows, a long import lets other writers have the write lock.
ROWS_AT_ONCE = 200
CAUSE = Message("cause.person_changed")


def import_roster(
    actor: User | None, data: bytes, options: Options, *, dry_run: bool = False, expected: str = ""
) -> tuple[Report, SiteChange]:
    """Imports the file, or with `dry_run` only reports what it would do.

    The few rows that can cost a booking are saved first, as one site change. `expected` is the
    fingerprint of that change's preview. The other rows follow in batches. It raises
    `UnclearColumns` if the options' choice leaves a question open.
    """
    if actor is not None:
        permissions.require_staff(actor)
    if options.campus:
        permissions.require_admin(actor)
    costly_requests.admit()
    stop_reading()
    listed, change = read_people(data, options.choice, options.encoding), SiteChange()
    people = match_accounts(actor, listed)
    start_import = partial(RosterImport, actor, options, listed.has_own_headings)
    lines = start_import().plan(people)
    costly = _costly_lines(lines)
    if dry_run:
        if costly:
            with site_change(actor, CAUSE, dry_run=True) as change:
                start_import([line.username for line in costly]).save(costly)
        return Report(lines, listed.notes, listed.columns), change
    rows, outcomes = {row.line: row for row in people}, {line.line: line for line in lines}
    first, to_save = {line.line for line in costly}, (RowResult.NEW, RowResult.CHANGED)
    others = [line for line in lines if line.outcome in to_save and line.line not in first]
    batches = [others[n : n + ROWS_AT_ONCE] for n in range(0, len(others), ROWS_AT_ONCE)]
    with writing(in_parts=True):
        for batch in (costly, *batches):
            let_others_write()
            saved, made = _save(start_import, batch, rows, expected if batch is costly else "")
            outcomes |= {line.line: line for line in saved}
            if batch is costly:
                change = made
            else:
                # Someone in this batch has made their first booking since the import began.
                change.effects += made.effects
    return Report(list(outcomes.values()), listed.notes, listed.columns), change


def _save(
    start_import: Callable[[list[str]], RosterImport],
    planned: Sequence[Line],
    rows: dict[int, ListedPerson],
    expected: str,
) -> tuple[list[Line], SiteChange]:
    """Plans these lines again under the write lock, and saves them."""
    usernames, change = [line.username for line in planned], SiteChange()
    work = start_import(usernames)
    lines = work.plan([rows[line.line] for line in planned])
    if (costly := _costly_lines(lines)) or expected not in ("", NO_EFFECT):
        with site_change(work.actor, CAUSE, expected=expected) as change:
            work.save(costly)
        # The site change has expired the loaded users, which are quicker to read all at once.
        work = start_import(usernames)
    work.save([line for line in lines if line not in costly])
    return lines, change


def _costly_lines(lines: list[Line]) -> list[Line]:
    """Returns the lines that regroup someone who has bookings or classes."""
    regrouping = [
        line
        for line in lines
        if line.outcome is RowResult.CHANGED
        and line.changes.keys() & {"role", "category", "groups"}
    ]
    at_stake = set(fetch_all(stakeholders.usernames())) if regrouping else set()
    return [line for line in regrouping if line.username in at_stake]
