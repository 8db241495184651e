"""Refuses a workbook that would take too much time or memory, before openpyxl parses it.

A small xlsx file can unpack to millions of XML elements, and openpyxl builds a whole row, or a
whole part such as the styles, in memory.
"""

import zipfile
from contextlib import suppress
from typing import IO
from xml.parsers import expat

from bookables.errors import BadFile

LARGEST_UNPACKED = 50_000_000
# These two are Excel's own limits. Formatting alone can fill a sheet with empty cells up to them.
LAST_ROW = 1_048_576
LAST_COLUMN = 16_384
MAX_CELLS = 2_000_000
MAX_SHEETS = 255
# The limits on XML elements: in all, in one row or shared text, and outside of rows and texts.
MAX_ELEMENTS = 5_000_000
MAX_ELEMENTS_IN_ROW = 10 * LAST_COLUMN
MAX_OTHER_ELEMENTS = 500_000
_COPY = "Copy the table into a new workbook, or save it as CSV."


def check_size(archive: zipfile.ZipFile, most_rows: int) -> None:
    """Raises `BadFile`, with the limit in its message, if the workbook is too large."""
    # zipfile never unpacks more than an entry declares.
    if sum(entry.file_size for entry in archive.infolist()) > LARGEST_UNPACKED:
        raise BadFile(f"The workbook unpacks to more than {LARGEST_UNPACKED // 10**6} MB.")
    counter = _ElementCounter(most_rows)
    # Any entry can be a sheet, whatever its name.
    for entry in archive.infolist():
        with archive.open(entry) as part:
            counter.count(part)


class _ElementCounter:
    """Counts the elements of a workbook's parts, and stops at the first limit that they pass."""

    def __init__(self, most_rows: int) -> None:
        self._most_rows = most_rows
        self._elements = self._others = self._cells = self._sheets = 0

    def count(self, part: IO[bytes]) -> None:
        self._filled_rows = self._in_row = self._cells_in_row = 0
        # This is the depth inside a row or a shared text, and 0 outside of them.
        self._depth = 0
        self._is_filled = False
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.EntityDeclHandler = _refuse_entity
        # Pictures are not XML. If a part that matters is broken, openpyxl reports it.
        with suppress(expat.ExpatError):
            while chunk := part.read(1 << 20):
                parser.Parse(chunk)

    def _start(self, name: str, _attributes: object) -> None:
        tag = name.rpartition(":")[2]
        self._elements += 1
        if self._elements > MAX_ELEMENTS:
            raise BadFile(f"The workbook has more than {MAX_ELEMENTS:,} XML elements. {_COPY}")
        if self._depth:
            self._depth += 1
            self._count_in_row(tag)
        elif tag in ("row", "si"):
            self._depth, self._in_row, self._cells_in_row, self._is_filled = 1, 0, 0, False
        else:
            self._count_other(tag)

    def _end(self, _name: str) -> None:
        if self._depth:
            self._depth -= 1

    def _count_in_row(self, tag: str) -> None:
        self._in_row += 1
        if self._depth == 2:
            self._cells += tag != "t"
            self._cells_in_row += 1
            if self._cells_in_row > LAST_COLUMN:
                raise BadFile(f"A row has more than {LAST_COLUMN:,} cells. {_COPY}")
            if self._cells > MAX_CELLS:
                raise BadFile(f"The workbook has more than {MAX_CELLS:,} cells. {_COPY}")
        elif self._in_row > MAX_ELEMENTS_IN_ROW:
            raise BadFile(f"A row has more than {MAX_ELEMENTS_IN_ROW:,} XML elements. {_COPY}")
        elif tag in ("v", "is") and not self._is_filled:
            self._is_filled = True
            self._filled_rows += 1
            # The rows above the header, and the header itself, do not count.
            if self._filled_rows > self._most_rows + 100:
                raise BadFile(f"The file has more than {self._most_rows:,} rows. Split it.")

    def _count_other(self, tag: str) -> None:
        self._others += 1
        self._sheets += tag == "sheet"
        if self._sheets > MAX_SHEETS:
            raise BadFile(f"The workbook has more than {MAX_SHEETS} sheets. {_COPY}")
        if self._others > MAX_OTHER_ELEMENTS:
            raise BadFile(
                f"The workbook has more than {MAX_OTHER_ELEMENTS:,} styles, links and other "
                f"settings. {_COPY}"
            )


def _refuse_entity(*_declaration: object) -> None:
    """Stops at an entity, which could expand without limit. openpyxl refuses such a part too."""
    raise expat.ExpatError
