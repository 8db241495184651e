"""Refuses a workbook that would take too much time or memory, before openpyxl parses it.

A small xlsx file can unpack to millions of XML elements, and openpyxl builds a whole row, or a
whole part such as the styles, in memory.
"""

import zipfile
from contextlib import suppress
from typing import IO
from xml.parsers import expat

from bookables.core.i18n import _, format_number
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


def too_many_rows(most: int) -> BadFile:
    return BadFile(_("The file has more than %(most)s rows. Split it.", most=format_number(most)))


def check_size(archive: zipfile.ZipFile, most_rows: int) -> None:
    """Raises `BadFile`, with the limit in its message, if the workbook is too large."""
    # zipfile never unpacks more than an entry declares.
    if sum(entry.file_size for entry in archive.infolist()) > LARGEST_UNPACKED:
        raise BadFile(
            _("The workbook unpacks to more than %(most)s MB.", most=LARGEST_UNPACKED // 10**6)
        )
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
            raise _too_large(
                _(
                    "The workbook has more than %(most)s XML elements.",
                    most=format_number(MAX_ELEMENTS),
                )
            )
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
                raise _too_large(
                    _("A row has more than %(most)s cells.", most=format_number(LAST_COLUMN))
                )
            if self._cells > MAX_CELLS:
                raise _too_large(
                    _("The workbook has more than %(most)s cells.", most=format_number(MAX_CELLS))
                )
        elif self._in_row > MAX_ELEMENTS_IN_ROW:
            raise _too_large(
                _(
                    "A row has more than %(most)s XML elements.",
                    most=format_number(MAX_ELEMENTS_IN_ROW),
                )
            )
        elif tag in ("v", "is") and not self._is_filled:
            self._is_filled = True
            self._filled_rows += 1
            # The rows above the header, and the header itself, do not count.
            if self._filled_rows > self._most_rows + 100:
                raise too_many_rows(self._most_rows)

    def _count_other(self, tag: str) -> None:
        self._others += 1
        self._sheets += tag == "sheet"
        if self._sheets > MAX_SHEETS:
            raise _too_large(_("The workbook has more than %(most)s sheets.", most=MAX_SHEETS))
        if self._others > MAX_OTHER_ELEMENTS:
            raise _too_large(
                _(
                    "The workbook has more than %(most)s styles, links and other settings.",
                    most=format_number(MAX_OTHER_ELEMENTS),
                )
            )


def _too_large(problem: str) -> BadFile:
    return BadFile(problem + " " + _("Copy the table into a new workbook, or save it as CSV."))


def _refuse_entity(*_declaration: object) -> None:
    """Stops at an entity, which could expand without limit. openpyxl refuses such a part too."""
    raise expat.ExpatError
