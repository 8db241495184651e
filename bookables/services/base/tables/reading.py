"""Finds the header of a CSV or xlsx table, and returns the rows with their values by column."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from bookables.errors import BadFile
from bookables.services.base.tables import workbook
from bookables.services.base.tables.workbook import Cells
from bookables.services.base.tables.workbook_limits import LAST_COLUMN
from bookables.services.base.text_files import decode

SEPARATORS = ",;\t|"
HEADER_WITHIN = 100
# Even empty lines take time to read. Excel can save a million of them, so this is well above that.
MOST_LINES = 2_000_000
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u202a\u202c\u2060\ufeff\xad"))
_QUOTED = re.compile(r"\"[^\"]*\"|[\"']")
_ERROR_VALUE = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!)")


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
        word = re.sub(r"[\W_]", "", heading).casefold()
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


def normalize_text(text: str) -> str:
    """Removes invisible characters, blank lines and extra spaces, and composes accents (NFC)."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    lines = (" ".join(line.split()) for line in text.split("\n"))
    return "\n".join(filter(None, lines))


def read_table(data: bytes, layout: Layout, encoding: str | None = None) -> Sheet:
    """Reads a CSV or xlsx file. Raises `BadFile` if the file as a whole cannot be used."""
    if workbook.is_workbook(data):
        (header, body), note = _from_workbook(data, layout), None
    else:
        text, note = decode(data, encoding)
        header, body = _from_text(text, layout)
    header_line, headings = header[0], [normalize_text(cell) for cell in header[1]]
    columns = [layout.column_of(heading) for heading in headings]
    for column in filter(None, columns):
        if columns.count(column) > 1:
            raise BadFile(f"The header names the column {column} twice.", line=header_line)
    notes = [note] if note else []
    if unknown := [f"“{h[:40]}”" for h, c in zip(headings, columns, strict=True) if h and not c]:
        notes.append(f"Columns that are not used: {', '.join(unknown[:10])}.")
    filled = ((line, cells) for line, cells in body if "".join(cells).strip())
    found = list(islice(filled, layout.most_rows + 1))
    if len(found) > layout.most_rows:
        raise BadFile(f"The file has more than {layout.most_rows:,} rows. Split it.")
    width = max(index for index, heading in enumerate(headings) if heading) + 1
    positions = {column: index for index, column in enumerate(columns) if column}
    rows = (_row(line, cells, positions, width) for line, cells in found)
    return Sheet([row for row in rows if not _repeats_header(row, layout)], notes)


def _row(line: int, cells: list[str], positions: Mapping[str, int], width: int) -> Row:
    """Takes each column's value from its position. `width` is the number of the header's cells."""
    values = {
        column: normalize_text(cells[index]) if index < len(cells) else ""
        for column, index in positions.items()
    }
    problem = None
    if extra := next(filter(None, map(normalize_text, filter(str.strip, cells[width:]))), None):
        problem = (
            f"“{extra[:40]}” is beyond the header's last column. "
            "Put a value that holds the separator in double quotes."
        )
    elif broken := next(filter(_ERROR_VALUE.fullmatch, values.values()), None):
        problem = f"A cell holds the spreadsheet error {broken}."
    return Row(line, values, problem)


def _repeats_header(row: Row, layout: Layout) -> bool:
    """Returns whether the row is the header again, as happens when files are joined.

    In a table with one column such a row could be a real value, so it is kept.
    """
    return len(row.values) > 1 and all(layout.column_of(v) == c for c, v in row.values.items())


def _no_header(layout: Layout) -> BadFile:
    wanted = f"column{'s' if len(layout.required) > 1 else ''} {', '.join(layout.required)}"
    return BadFile(
        f"The file needs a header with the {wanted}, in its first {HEADER_WITHIN} lines."
    )


def _from_workbook(data: bytes, layout: Layout) -> tuple[tuple[int, list[str]], Cells]:
    tables = {}
    for name, cells in workbook.sheets(data, layout.most_rows).items():
        for row in islice(cells, HEADER_WITHIN):
            if layout.is_header(row[1]):
                tables[name] = row, cells
                break
    if len(tables) > 1:
        names = " and ".join(f"“{name}”" for name in list(tables)[:2])
        raise BadFile(f"The sheets {names} both hold such a table. Hide or delete all but one.")
    if not tables:
        raise _no_header(layout)
    return next(iter(tables.values()))


def _from_text(text: str, layout: Layout) -> tuple[tuple[int, list[str]], Cells]:
    if text.count("\n") > MOST_LINES:
        raise BadFile(f"The file has more than {MOST_LINES:,} lines, counting the empty ones.")
    lines = io.StringIO(text)
    for number, line in enumerate(islice(lines, HEADER_WITHIN), 1):
        separator = _separator_of(line[:10_000])
        headings = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
        if layout.is_header(headings):
            return (number, headings), _records(lines, separator, number)
    raise _no_header(layout) if text.strip() else BadFile("The file is empty.")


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
                raise BadFile(f"The row has more than {LAST_COLUMN:,} cells.", line=line)
            yield line, cells
            line = lines_above + reader.line_num + 1
    except csv.Error:
        problem = "A double quote is not closed where its value ends, or a value is far too long."
        raise BadFile(problem, line=line) from None
