"""Finds the header of a CSV or xlsx table, and returns the rows with their values by column."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from bookables.core.i18n import _, format_number, ngettext
from bookables.errors import BadFile
from bookables.services.base.tables import workbook
from bookables.services.base.tables.workbook import Cells
from bookables.services.base.tables.workbook_limits import LAST_COLUMN, too_many_rows
from bookables.services.base.text_files import decode

SEPARATORS = ",;\t|"
HEADER_WITHIN = 100
# Even empty lines take time to read. Excel can save a million of them, so this is well above that.
MOST_LINES = 2_000_000
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u202a\u202c\u2060\ufeff\xad"))
_QUOTED = re.compile(r"\"[^\"]*\"|[\"']")
_ERROR_VALUE = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!)")

# Says how surely a row's cells are the header. With 0 they cannot be.
HeaderRank = Callable[[Sequence[str]], int]


@dataclass(frozen=True)
class Layout:
    """The columns that a kind of table has, and how many rows it may have."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    # Maps other accepted headings, written in lower-case letters only, to their columns.
    aliases: Mapping[str, str] = field(default_factory=dict)
    most_rows: int = 50_000

    def column_of(self, heading: str) -> str | None:
        """Returns the column that the heading names, ignoring case, spaces and punctuation."""
        word = heading_word(heading)
        return word if word in (*self.required, *self.optional) else self.aliases.get(word)

    def is_header(self, cells: Sequence[str]) -> bool:
        """Returns whether the row names every required column."""
        return {self.column_of(cell) for cell in cells} >= set(self.required)


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    # There is a value for each of the layout's columns that the file has.
    values: dict[str, str]
    # If set, this says why the row's values cannot be trusted.
    problem: str | None = None


@dataclass(frozen=True)
class Sheet:
    rows: list[Row]
    # These tell the user what was guessed or left out.
    notes: list[str]


@dataclass(frozen=True)
class Grid:
    """A table whose columns have no meaning yet."""

    header_line: int
    headings: list[str]
    # These are the filled rows below the header, each with its line.
    records: list[tuple[int, list[str]]]
    notes: list[str]

    def rows(self, positions: Mapping[str, int]) -> Iterator[Row]:
        """Yields the rows, with the values at these positions under these names."""
        return (_row(line, cells, positions, len(self.headings)) for line, cells in self.records)

    def values(self, position: int) -> Iterator[str]:
        """Yields one column's value in each row."""
        for _line, cells in self.records:
            yield normalize_text(cells[position]) if position < len(cells) else ""


@dataclass(frozen=True)
class _Header:
    rank: int
    line: int
    cells: list[str]
    body: Cells


def normalize_text(text: str) -> str:
    """Removes invisible characters, blank lines and extra spaces, and composes accents (NFC)."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    lines = (" ".join(line.split()) for line in text.split("\n"))
    return "\n".join(filter(None, lines))


def heading_word(heading: str) -> str:
    """Returns the heading without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", heading).casefold()


def read_table(data: bytes, layout: Layout, encoding: str | None = None) -> Sheet:
    """Reads a CSV or xlsx file. Raises `BadFile` if the file as a whole cannot be used."""
    grid = read_grid(data, layout.is_header, layout.most_rows, encoding)
    if grid is None:
        problem = ngettext(
            "The file needs a header with the column %(columns)s, in its first %(lines)s lines.",
            "The file needs a header with the columns %(columns)s, in its first %(lines)s lines.",
            len(layout.required),
            columns=", ".join(layout.required),
            lines=HEADER_WITHIN,
        )
        raise BadFile(problem)
    columns = [layout.column_of(heading) for heading in grid.headings]
    for column in filter(None, columns):
        if columns.count(column) > 1:
            problem = _("The header names the column %(column)s twice.", column=column)
            raise BadFile(problem, line=grid.header_line)
    unknown = [h for h, c in zip(grid.headings, columns, strict=True) if h and not c]
    rows = grid.rows({column: index for index, column in enumerate(columns) if column})
    kept = [row for row in rows if not _repeats_header(row, layout)]
    return Sheet(kept, [*grid.notes, *unused_columns_note(unknown)])


def read_grid(
    data: bytes, rank: HeaderRank, most_rows: int, encoding: str | None = None
) -> Grid | None:
    """Reads a CSV or xlsx file whose header is its first row of the highest rank.

    Returns None if no row ranks above 0.
    """
    if workbook.is_workbook(data):
        found, note = _from_workbook(data, rank, most_rows), None
    else:
        text, note = decode(data, encoding)
        found = _from_text(text, rank)
    if found is None:
        return None
    filled = ((line, cells) for line, cells in found.body if "".join(cells).strip())
    records = list(islice(filled, most_rows + 1))
    if len(records) > most_rows:
        raise too_many_rows(most_rows)
    headings = [normalize_text(cell) for cell in found.cells]
    width = max(index for index, heading in enumerate(headings) if heading) + 1
    return Grid(found.line, headings[:width], records, [note] if note else [])


def unused_columns_note(headings: Sequence[str]) -> list[str]:
    listed = ", ".join(f"“{heading[:40]}”" for heading in headings[:10])
    return [_("Columns that are not used: %(columns)s.", columns=listed)] if headings else []


def _row(line: int, cells: list[str], positions: Mapping[str, int], width: int) -> Row:
    """Takes each column's value from its position. `width` is the number of the header's cells."""
    values = {
        column: normalize_text(cells[index]) if index < len(cells) else ""
        for column, index in positions.items()
    }
    problem = None
    if extra := next(filter(None, map(normalize_text, filter(str.strip, cells[width:]))), None):
        problem = _(
            "“%(value)s” is beyond the header's last column. "
            "Put a value that holds the separator in double quotes.",
            value=extra[:40],
        )
    elif broken := next(filter(_ERROR_VALUE.fullmatch, values.values()), None):
        problem = _("A cell holds the spreadsheet error %(error)s.", error=broken)
    return Row(line, values, problem)


def _repeats_header(row: Row, layout: Layout) -> bool:
    """Returns whether the row is the header again, as happens when files are joined.

    In a table with one column such a row could be a real value, so it is kept.
    """
    return len(row.values) > 1 and all(layout.column_of(v) == c for c, v in row.values.items())


def _from_workbook(data: bytes, rank: HeaderRank, most_rows: int) -> _Header | None:
    headers = {}
    for name, cells in workbook.sheets(data, most_rows).items():
        if top := list(islice(cells, HEADER_WITHIN)):
            ranks = [rank(row) for _line, row in top]
            index = ranks.index(max(ranks))
            headers[name] = _Header(ranks[index], *top[index], chain(top[index + 1 :], cells))
    highest = max((header.rank for header in headers.values()), default=0)
    if not highest:
        return None
    names = [name for name, header in headers.items() if header.rank == highest]
    if len(names) > 1:
        problem = _(
            "The sheets “%(first)s” and “%(second)s” both hold such a table. "
            "Hide or delete all but one.",
            first=names[0],
            second=names[1],
        )
        raise BadFile(problem)
    return headers[names[0]]


def _from_text(text: str, rank: HeaderRank) -> _Header | None:
    if text.count("\n") > MOST_LINES:
        problem = _(
            "The file has more than %(most)s lines, counting the empty ones.",
            most=format_number(MOST_LINES),
        )
        raise BadFile(problem)
    if not text.strip():
        raise BadFile(_("The file is empty."))
    lines, best = io.StringIO(text), None
    top = list(islice(lines, HEADER_WITHIN))
    for number, line in enumerate(top, 1):
        separator = _separator_of(line[:10_000])
        cells = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
        if (ranked := rank(cells)) > (best.rank if best else 0):
            body = _records(chain(top[number:], lines), separator, number)
            best = _Header(ranked, number, cells, body)
    return best


def _separator_of(line: str) -> str:
    """Returns the separator that is most frequent in the line, outside double quotes."""
    sniffer = csv.Sniffer()
    # By default, one comma in a heading would win against any number of semicolons.
    sniffer.preferred = []
    try:
        # The sniffer's search for quotes takes half a minute on a run of 300, so it sees none.
        return sniffer.sniff(_QUOTED.sub("", line), SEPARATORS).delimiter
    except csv.Error:
        # A table with one column has no separator.
        return ","


def _records(lines: Iterator[str], separator: str, lines_above: int) -> Cells:
    """Yields each record with the number of the line on which it begins."""
    # The reader is strict, so that an unclosed quote cannot swallow the rows below it. A strict
    # reader also refuses spaces after a closing quote, so those are removed first.
    spaces = re.compile(rf'"[ \xa0]+(?={re.escape(separator)}|$)')
    trimmed = (spaces.sub('"', line) if '"' in line else line for line in lines)
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True)
    line = lines_above + 1
    try:
        for cells in reader:
            if len(cells) > LAST_COLUMN:
                most = format_number(LAST_COLUMN)
                raise BadFile(_("The row has more than %(most)s cells.", most=most), line=line)
            yield line, cells
            line = lines_above + reader.line_num + 1
    except csv.Error:
        problem = _(
            "A double quote is not closed where its value ends, or a value is far too long."
        )
        raise BadFile(problem, line=line) from None
