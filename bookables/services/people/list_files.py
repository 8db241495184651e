"""Takes usernames or addresses out of a list that a learning platform or spreadsheet exported."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bookables import costly_requests
from bookables.core.i18n import _
from bookables.errors import BadFile
from bookables.services.people import people_search, roster_columns, roster_meanings
from bookables.services.people.roster_columns import Choice, ListColumn, UnclearColumns
from bookables.services.people.roster_words import Meaning

_IDENTIFYING = (Meaning.USERNAME, Meaning.USERNAME_AND_EMAIL)
# This is the highest rank of a row in which no heading is recognised.
_NO_KNOWN_HEADING = 2


@dataclass(frozen=True)
class ListFile:
    columns: Sequence[ListColumn]
    # The number of the column that names the students, or None if the teacher must choose it.
    column: int | None = None
    entries: Sequence[str] = ()
    notes: Sequence[str] = ()
    # These say which rows could not be read, and why.
    problems: Sequence[str] = ()


def read(data: bytes, column: int | None = None) -> ListFile:
    """Returns a username or an address for each row. `column` counts from 1.

    A row's address stands in for a username that the site does not know, unless a column is chosen.
    """
    costly_requests.admit()
    try:
        listed = roster_columns.read_people(data)
        columns = listed.columns
    except UnclearColumns as unclear:
        listed, columns = None, unclear.columns
    found = [each.number for each in columns if each.meaning in _IDENTIFYING]
    is_chosen = column is not None and [column] != found
    if is_chosen or listed is None:
        column = column or next(iter(found), None) or (None if columns[1:] else 1)
        if column is None:
            return ListFile(columns)
        listed = roster_columns.read_people(data, _choosing(column, columns))
    if not listed.people:
        raise BadFile(_("The file lists nobody."))
    rows = [row for row in listed.people if not row.problem]
    unknown = set(people_search.look_up([row.username for row in rows], "file").unknown)
    addresses = [row.email for row in rows if row.username in unknown and not is_chosen]
    known = set(addresses) - set(people_search.look_up(addresses, "file").unknown)
    entries, problems = [], []
    for row in listed.people:
        entry = row.email if row.username in unknown and row.email in known else row.username
        if entry and not row.problem:
            entries.append(entry)
        else:
            problem = row.problem or _("It has no username.")
            problems.append(
                _("Line %(line)s cannot be used. %(problem)s", line=row.line, problem=problem)
            )
    return ListFile(columns, column or found[0], entries, listed.notes, problems)


def read_pasted(text: str) -> Sequence[str]:
    """Returns the entries of a plain list, or of a table that was pasted with its header."""
    first, _break, rest = text.strip().partition("\n")
    headings = re.split(r"[,;\t]", first)
    if not (rest and headings[1:] and roster_meanings.header_rank(headings) > _NO_KNOWN_HEADING):
        return people_search.entries_in(text)
    listed = read(text.encode())
    if listed.column is None:
        raise BadFile(_("It is not clear which column holds the usernames. Paste only that one."))
    if listed.problems:
        raise BadFile(listed.problems[0])
    return listed.entries


def _choosing(column: int, columns: Sequence[ListColumn]) -> Choice:
    """Takes the usernames from this column. No other unclear column needs an answer here."""
    unused = (each for each in columns if each.is_unclear or each.meaning in _IDENTIFYING)
    meanings = {str(each.number): Meaning.IGNORE for each in unused}
    # In a list with no header, the first person would otherwise be lost as a heading.
    heading = [each.heading for each in columns if each.number == column]
    no_header = bool(people_search.look_up(heading).people) or not columns[1:]
    return Choice(meanings | {str(column): Meaning.USERNAME}, no_header)
