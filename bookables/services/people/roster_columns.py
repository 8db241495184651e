"""Reads a list of people, as the site, a learning platform or a directory exports it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from email.utils import parseaddr
from itertools import islice

from bookables.core.i18n import _, ngettext
from bookables.errors import BadFile, Invalid
from bookables.services.base.tables import reading
from bookables.services.base.tables.reading import Grid, Row, heading_word
from bookables.services.people import roster_meanings, roster_words, users
from bookables.services.people.roster_meanings import Meanings
from bookables.services.people.roster_words import OWN_HEADINGS, Meaning, plain_word

MOST_ROWS = 50_000
SAMPLES = 3
# Canvas gives its test student a long random login.
_RANDOM_LOGIN = re.compile(r"[0-9a-f]{32,}")


@dataclass(frozen=True)
class Choice:
    """What the person has said about the file. Whatever it leaves open is recognised."""

    # Maps a column's heading, or its number from 1, to the value of a `Meaning`.
    columns: Mapping[str, str] = field(default_factory=dict)
    # If true, the table's first row is a person.
    no_header: bool = False
    # If true, a username ends before its @.
    drop_domain: bool = False


@dataclass(frozen=True)
class ListColumn:
    number: int
    heading: str
    meaning: Meaning
    samples: list[str]
    is_unclear: bool = False

    @property
    def is_interpreted(self) -> bool:
        """Whether the column is used for something that its heading does not simply name."""
        return self.meaning not in (Meaning.IGNORE, OWN_HEADINGS.get(heading_word(self.heading)))


@dataclass(frozen=True, slots=True)
class ListedPerson:
    """One row of a list. A detail that the row does not give is empty."""

    line: int
    # This is in lower case. It is the address if the list has no other username.
    username: str
    name: str = ""
    email: str = ""
    role: str = ""
    category: str = ""
    # This is the text of the row's groups, and None if the list has no such column.
    groups: str | None = None
    # If set, this says why the row cannot be trusted.
    problem: str | None = None


@dataclass(frozen=True)
class PeopleList:
    people: list[ListedPerson]
    columns: list[ListColumn]
    # These tell the person what was guessed or left out.
    notes: list[str]
    # This is true if a column is headed "username", as in the site's own export.
    has_own_headings: bool

    @property
    def is_by_address(self) -> bool:
        """Whether addresses stand in for usernames, so that people may have other usernames."""
        return any(column.meaning is Meaning.USERNAME_AND_EMAIL for column in self.columns)


class UnclearColumns(BadFile):
    """The list cannot be read until the person says what some of its columns hold."""

    def __init__(self, question: str, columns: list[ListColumn]) -> None:
        super().__init__(question)
        self.columns = columns

    def advice(self, option: str) -> str:
        """Says how to answer the question with this option of a command, or argument of the API."""
        if not (rivals := [column for column in self.columns if column.is_unclear]):
            return f"Give its heading or number, as in {option}1={Meaning.USERNAME}."
        return f"Say what each holds, as in {option}{rivals[-1].number}={Meaning.IGNORE}."


def parse_columns(pairs: Sequence[str]) -> dict[str, str]:
    """Reads choices that are written as "Login ID=username", for `Choice.columns`."""
    split = [pair.rpartition("=") for pair in pairs]
    if not all(column.strip() for column, _sign, _meaning in split):
        raise Invalid({"column": "Write a heading or a number, then = and what the column holds."})
    return {column.strip(): meaning for column, _sign, meaning in split}


def read_people(
    data: bytes, choice: Choice | None = None, encoding: str | None = None
) -> PeopleList:
    """Reads a CSV or xlsx file, without the database. Raises `UnclearColumns` or `BadFile`."""
    choice = choice or Choice()
    grid = reading.read_grid(data, roster_meanings.header_rank, MOST_ROWS, encoding)
    if grid is None:
        raise BadFile(
            _("The file has no table in its first %(lines)s lines.", lines=reading.HEADER_WITHIN)
        )
    is_own = roster_meanings.has_own_headings(grid.headings)
    if choice.no_header or (not is_own and any(map(roster_meanings.is_address, grid.headings))):
        grid, is_own = _without_header(grid), False
    meanings = Meanings(grid, choice.columns)
    if meanings.question:
        raise UnclearColumns(meanings.question, _columns(grid, meanings))
    people, skipped, inactive = _RowReader(grid, meanings, choice, is_own).read()
    lines = {person.line for person in people}
    columns = _columns(replace(grid, records=[r for r in grid.records if r[0] in lines]), meanings)
    notes = [*grid.notes, *_left_out_notes(skipped, inactive)]
    return PeopleList(people, columns, notes, is_own)


class _RowReader:
    def __init__(self, grid: Grid, meanings: Meanings, choice: Choice, is_own: bool) -> None:
        self._grid, self._choice, self._is_own = grid, choice, is_own
        self._positions = {
            detail.value: position for detail in Meaning for position in meanings.giving(detail)[:1]
        }
        self._group_keys = [f"groups {position}" for position in meanings.giving(Meaning.GROUPS)]
        self._positions |= zip(self._group_keys, meanings.giving(Meaning.GROUPS), strict=True)
        self._headings = {key: _heading_key(grid.headings[p]) for key, p in self._positions.items()}
        self._is_reversed = Meaning.LAST_COMMA_FIRST in meanings.by_position.values()
        status = next((grid.headings[p] for p in meanings.giving(Meaning.STATUS)), "")
        self._inactive_marks = roster_words.inactive_marks(status)

    def read(self) -> tuple[list[ListedPerson], list[int], list[int]]:
        """Returns the people, the lines that are no person, and those of inactive accounts."""
        people, skipped, inactive = [], [], []
        for row in self._grid.rows(self._positions):
            if self._repeats_header(row):
                continue
            person = self._person(row)
            if self._is_no_person(person):
                skipped.append(row.line)
            elif plain_word(row.values.get(Meaning.STATUS, "")) in self._inactive_marks:
                inactive.append(row.line)
            else:
                people.append(person)
        return people, skipped, inactive

    def _repeats_header(self, row: Row) -> bool:
        """Returns whether the row is the header again, as happens when files are joined."""
        return len(row.values) > 1 and all(
            heading and _heading_key(row.values[key]) == heading
            for key, heading in self._headings.items()
        )

    def _person(self, row: Row) -> ListedPerson:
        values = row.values
        # Brightspace puts # before each username.
        username = _address(values[Meaning.USERNAME]).removeprefix("#")
        if self._choice.drop_domain:
            username = username.partition("@")[0]
        name = values.get(Meaning.NAME, "")
        if self._is_reversed:
            name = _first_name_first(name)
        parts = (Meaning.FIRST_NAME, Meaning.LAST_NAME, Meaning.SECOND_LAST_NAME)
        groups = "\n".join(filter(None, (values[key] for key in self._group_keys)))
        return ListedPerson(
            row.line,
            users.normalize_username(username),
            name or " ".join(filter(None, map(values.get, parts))),
            _address(values.get(Meaning.EMAIL, "")),
            values.get(Meaning.ROLE, ""),
            values.get(Meaning.CATEGORY, ""),
            groups if self._group_keys else None,
            row.problem,
        )

    def _is_no_person(self, person: ListedPerson) -> bool:
        # These are Blackboard's preview user, and the example in Entra's template.
        if person.username.endswith("_previewuser") or person.username.startswith("example: "):
            return True
        if person.username and not _RANDOM_LOGIN.fullmatch(person.username):
            return False
        name = plain_word(person.name)
        if name in roster_words.TEST_STUDENTS:
            return True
        is_blank = not (name or person.email or self._is_own)
        return not person.username and (is_blank or name in roster_words.SUMMARY_ROWS)


def _without_header(grid: Grid) -> Grid:
    records = [(grid.header_line, grid.headings), *grid.records]
    width = max(len(cells) for _line, cells in records[: reading.HEADER_WITHIN])
    return replace(grid, headings=[""] * width, records=records)


def _columns(grid: Grid, meanings: Meanings) -> list[ListColumn]:
    top = replace(grid, records=grid.records[: roster_meanings.ROWS_JUDGED])
    columns = []
    for position, heading in enumerate(grid.headings):
        samples = [value[:60] for value in islice(filter(None, top.values(position)), SAMPLES)]
        # Some templates for new accounts have a column of first passwords.
        if any(word in plain_word(heading) for word in ("password", "contrasen")):
            samples = ["••••••"] if samples else []
        if heading or samples or position in meanings.by_position:
            meaning, is_unclear = meanings.of(position), position in meanings.unclear
            columns.append(ListColumn(position + 1, heading[:80], meaning, samples, is_unclear))
    return columns


def _heading_key(heading: str) -> str:
    word = heading_word(heading)
    return OWN_HEADINGS.get(word, word)


def _address(cell: str) -> str:
    """Returns the address in a link, or in "Name <address>". Other text stays as it is."""
    if cell.endswith(">") and cell.count("@") == 1:
        return parseaddr(cell[cell.rfind("<") :])[1] or cell
    return cell.removeprefix("mailto:")


def _first_name_first(name: str) -> str:
    """Turns "Rovira Puig, Iu" into "Iu Rovira Puig". A suffix such as "Jr." stays last."""
    parts = [part.strip() for part in name.split(",") if part.strip()]
    suffixes = [part for part in parts[1:] if plain_word(part) in roster_words.NAME_SUFFIXES]
    first_names = [part for part in parts[1:] if part not in suffixes]
    return " ".join([*first_names, *parts[:1], *suffixes])


def _left_out_notes(skipped: Sequence[int], inactive: Sequence[int]) -> list[str]:
    notes = []
    if skipped:
        notes.append(
            ngettext(
                "Line %(lines)s is left out, because it is no person.",
                "Lines %(lines)s are left out, because they are no people.",
                len(skipped),
                lines=_some(skipped),
            )
        )
    if inactive:
        notes.append(
            ngettext(
                "%(num)s person is left out, because the file marks them as inactive: "
                "line %(lines)s.",
                "%(num)s people are left out, because the file marks them as inactive: "
                "lines %(lines)s.",
                len(inactive),
                lines=_some(inactive),
            )
        )
    return notes


def _some(lines: Sequence[int]) -> str:
    return ", ".join(map(str, lines[:10])) + ("…" if lines[10:] else "")
