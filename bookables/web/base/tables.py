"""Tables with search, filters, sorting, paging and CSV export. All of their state is in the URL."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from flask import Response, render_template, request, stream_with_context, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import Select, func, or_, select, true

from bookables import costly_requests
from bookables.core.i18n import _
from bookables.core.labels import label_of
from bookables.core.wallclock import Occurrence, to_utc
from bookables.db import db, mentions
from bookables.web.base.formatting import zone

PAGE_SIZE = 25
# Counting millions of rows takes far longer than showing a page of them. So a query's rows are
# counted only this far, or to the end of the page that was asked for.
MOST_COUNTED = 10_000
_LAST_PAGE = 10_000_000
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")  # noqa: RUF001


@dataclass(frozen=True)
class Column:
    key: str
    label: str
    value: Callable[[Any], Any]
    # The database sorts by this SQL expression. A table whose source is a list sorts by `value`.
    order: Any = None
    # This says how the page shows the value. The `cell` macro in base/table.html has the styles.
    style: str = "text"
    link: Callable[[Any], str | None] | None = None


@dataclass(frozen=True)
class Filter:
    key: str
    label: str
    # This turns the chosen value into an SQL condition, or for a list into a test of one row.
    condition: Callable[[Any], Any]
    # With options, which map each value to its label, the filter is a drop-down list.
    options: Mapping[str, str] | None = None
    is_time: bool = False


@dataclass
class Table:
    """A table of the rows of a query or of a list."""

    name: str
    source: Select[Any] | Sequence[Any]
    columns: Sequence[Column]
    # This is a column's key. A leading minus sorts in descending order.
    default_sort: str
    # The database searches these columns. In place of a column, a function can turn a word into
    # an SQL condition. A table whose source is a list searches all of its own columns.
    search: Sequence[Any] = ()
    filters: Sequence[Filter] = ()
    # This unique column orders rows that sort equally, so that pages neither skip nor repeat any.
    tiebreak: Any = None
    # These arguments of the URL belong to the page, and are kept when someone searches or sorts.
    kept_arguments: Sequence[str] = ()
    # This is the source without its joins, which is far quicker to count when no filter is set.
    unjoined: Select[Any] | None = None
    problems: dict[str, str] = field(default_factory=dict, init=False)

    @property
    def sort(self) -> str:
        """The sort order that the URL asks for if it is a possible one, and else the default."""
        asked = request.args.get("sort", "")
        known = any(c.key == asked.removeprefix("-") and self.sorts_by(c) for c in self.columns)
        return asked if known else self.default_sort

    @property
    def is_filtered(self) -> bool:
        return any(request.args.get(key) for key in ("q", *(f.key for f in self.filters)))

    @property
    def cleared_url(self) -> str:
        return self.url(
            q=None, sort=None, **{table_filter.key: None for table_filter in self.filters}
        )

    def sorts_by(self, column: Column) -> bool:
        return column.order is not None or not isinstance(self.source, Select)

    def url(self, **changes: Any) -> str:
        """Returns the address of the table as it is now shown, with some arguments changed."""
        kept = {"q", "sort", "tab", "rule", *self.kept_arguments, *(f.key for f in self.filters)}
        values: dict[str, Any] = {k: v for k, v in request.args.items() if v and k in kept}
        return url_for(request.endpoint or "", **values | changes | (request.view_args or {}))

    def respond(self, template: str, status: int = 200, **context: Any) -> ResponseReturnValue:
        """Renders `template` with one page of rows, or sends all rows if the URL asks for CSV."""
        found = self._matching()
        if request.args.get("format") == "csv" and not self.problems:
            costly_requests.admit_stream()
            disposition = {"Content-Disposition": f'attachment; filename="{self.name}.csv"'}
            parts = self._csv(found)
            # A streamed body is written after the request's session has closed. A list's rows
            # belong to that session, so they are written now.
            body = list(parts) if isinstance(found, list) else stream_with_context(parts)
            return Response(body, 200, disposition, "text/csv")
        asked = min(max(1, request.args.get("page", 1, int)), _LAST_PAGE)
        counted = found if self.is_filtered or self.unjoined is None else self.unjoined
        total, has_more = _count(counted, max(MOST_COUNTED, asked * PAGE_SIZE))
        pages = max(1, -(-total // PAGE_SIZE))
        number = min(asked, pages)
        first = (number - 1) * PAGE_SIZE
        rows = list(_rows(_slice(found, first, first + PAGE_SIZE)))
        page = {"rows": rows, "number": number, "pages": pages, "total": total, "first": first + 1}
        page["has_more"] = has_more
        return render_template(template, table=self, page=page, **context), status

    def _matching(self) -> Select[Any] | list[Any]:
        tests = [
            f.condition(value) for f in self.filters if (value := self._filter_value(f)) is not None
        ]
        words = request.args.get("q", "").split()[:10]
        column = next(c for c in self.columns if c.key == self.sort.removeprefix("-"))
        descending = self.sort.startswith("-")
        if isinstance(self.source, Select):
            tests += [or_(*(_search(c, w) for c in self.search)) for w in words]
            keys = [key.desc() if descending else key for key in (column.order, self.tiebreak)]
            return self.source.where(*tests).order_by(None).order_by(*keys)
        if words:
            tests.append(lambda row: self._contains_words(row, words))
        rows = [row for row in self.source if all(test(row) for test in tests)]
        return sorted(rows, key=lambda row: _sort_key(column.value(row)), reverse=descending)

    def _contains_words(self, row: Any, words: list[str]) -> bool:
        text = " ".join(_as_text(column.value(row)) for column in self.columns).casefold()
        return all(word.casefold() in text for word in words)

    def _filter_value(self, table_filter: Filter) -> Any:
        """Returns a filter's value from the URL. An invalid one is noted in `problems` instead."""
        text = request.args.get(table_filter.key, "").strip()
        try:
            if text and table_filter.options is not None and text not in table_filter.options:
                raise ValueError(_("That is not one of the choices."))
            return (read_time(text) if table_filter.is_time else text) if text else None
        except ValueError as error:
            self.problems[table_filter.key] = str(error)
            return None

    def _csv(self, found: Select[Any] | list[Any]) -> Iterator[str]:
        # The byte-order mark makes Excel read UTF-8.
        buffer = io.StringIO()
        buffer.write("\ufeff")
        writer = csv.writer(buffer)
        writer.writerow(column.label for column in self.columns)
        for row in _rows(found):
            writer.writerow(spreadsheet_cell(column.value(row)) for column in self.columns)
            if buffer.tell() > 65536:
                yield buffer.getvalue()
                buffer.seek(0)
                buffer.truncate()
        yield buffer.getvalue()


def read_time(text: str) -> datetime:
    """Reads a wall-clock time in the person's zone. Of a repeated time, it takes the first."""
    try:
        local = datetime.fromisoformat(text).replace(tzinfo=None)
    except ValueError:
        raise ValueError(_("That is not a date and time that we can read.")) from None
    return to_utc(local, zone(), Occurrence.FIRST)


def spreadsheet_cell(value: Any) -> str:
    """Returns a value as CSV text, escaped so that a spreadsheet does not run it as a formula."""
    text = _as_text(value)
    is_number = isinstance(value, int | float)
    return f"'{text}" if not is_number and text.lstrip().startswith(_FORMULA_STARTS) else text


def choices(values: Iterable[str]) -> dict[str, str]:
    """Returns a filter's options, with a label made from each value."""
    return {value: label_of(value) for value in values}


def _search(searched: Any, word: str) -> Any:
    return searched(word) if callable(searched) else mentions(searched, word)


def _as_text(value: Any) -> str:
    if isinstance(value, datetime):
        return value.astimezone(zone()).isoformat(timespec="seconds")
    if isinstance(value, list | tuple):
        return ", ".join(_list_item(str(item)) for item in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)


def _list_item(text: str) -> str:
    """Quotes an item that contains a separator, so that an import reads it back as one item."""
    return '"{}"'.format(text.replace('"', '""')) if set(text) & set(',;|"') else text


def _sort_key(value: Any) -> tuple[bool, Any]:
    return value is not None, value.casefold() if isinstance(value, str) else value


def _count(found: Select[Any] | list[Any], most: int) -> tuple[int, bool]:
    """Returns the number of rows, and whether a query has more than the `most` that are counted."""
    if isinstance(found, list):
        return len(found), False
    rows = found.order_by(None).with_only_columns(true(), maintain_column_froms=True)
    total = db.session.scalar(select(func.count()).select_from(rows.limit(most + 1).subquery()))
    return min(total or 0, most), (total or 0) > most


def _slice(found: Select[Any] | list[Any], start: int, stop: int) -> Select[Any] | list[Any]:
    return found[start:stop] if isinstance(found, list) else found.slice(start, stop)


def _rows(found: Select[Any] | list[Any]) -> Iterable[Any]:
    if isinstance(found, list):
        return found
    result = db.session.execute(found.execution_options(yield_per=1000))
    return result.scalars() if len(found.column_descriptions) == 1 else result
