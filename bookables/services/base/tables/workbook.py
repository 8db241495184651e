"""Reads the cells of an xlsx workbook as text."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from datetime import date
from typing import Any

from bookables.core.i18n import N_, _, format_number, translate
from bookables.errors import BadFile
from bookables.services.base.tables.workbook_limits import LARGEST_UNPACKED, LAST_ROW, check_size

MAX_COLUMNS = 100
# Old .xls files and encrypted xlsx files are both OLE containers, which begin like this.
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_DAMAGED = N_("This is not an xlsx workbook, or it is damaged. Save it again as xlsx or CSV.")

Cells = Iterator[tuple[int, list[str]]]


def is_workbook(data: bytes) -> bool:
    return data.startswith((b"PK\x03\x04", _OLE_SIGNATURE))


def sheets(data: bytes, most_rows: int) -> dict[str, Cells]:
    """Returns the rows of each visible sheet, by the sheet's name. Rows are parsed lazily."""
    import openpyxl

    if data.startswith(_OLE_SIGNATURE):
        raise BadFile(
            _("This is an old .xls or a password-protected workbook, which cannot be read here.")
        )
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_size(archive, most_rows)
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(
                io.BytesIO(data), read_only=True, data_only=True, keep_links=False
            )
    except BadFile:
        raise
    except Exception:
        # zipfile, the XML parser and openpyxl each have errors of their own.
        raise BadFile(translate(_DAMAGED)) from None
    return {s.title: _cells(s) for s in book.worksheets if s.sheet_state == "visible"}


def _cells(sheet: Any) -> Cells:
    # Some programs declare too small a size for the sheet, and openpyxl would read no further.
    sheet.reset_dimensions()
    length = 0
    try:
        for line, row in enumerate(sheet.iter_rows(max_row=LAST_ROW), 1):
            if not row:
                continue
            cells = [_text(cell) for cell in row[:MAX_COLUMNS]]
            # A text is stored once however many cells show it, so the file's size is no limit.
            length += sum(map(len, cells))
            if length > LARGEST_UNPACKED:
                most = format_number(LARGEST_UNPACKED)
                raise BadFile(_("A sheet holds more than %(most)s characters of text.", most=most))
            yield line, cells
    except BadFile:
        raise
    except Exception:
        raise BadFile(translate(_DAMAGED)) from None


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    # A student number such as 00123 is stored as 123, with the format 00000.
    if type(value) is int and set(cell.number_format or "") == {"0"}:
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value)
