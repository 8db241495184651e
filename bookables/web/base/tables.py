"""Tables with search, filters, sorting, paging and CSV export. All of their state is in the URL."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from flask import Response, render_template, request, stream_with_context, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import Select, func, or_

from bookables.core.wallclock import Occurrence, to_utc
from bookables.db import db, mentions
from bookables.web.base.formatting import say_words, zone

PAGE_SIZE = 25
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")  # noqa: RUF001


@dataclass(frozen=True)
class Column:
    key: str
    label: str
    value: Callable[[Any], Any]
    # What the database sorts by. A table of a list sorts by `value`.
    order: Any = None
    # How the page shows the value: see `cell` in base/table.html.
    style: str = "text"
    link: Callable[[Any], str | None] | None = None


@dataclass(frozen=True)
class Filter:
    key: str
    label: str
    # From the chosen value to a condition on the query, or to a test of a list's row.
    narrow: Callable[[Any], Any]
    # Labels by value make it a list to choose from.
    options: Mapping[str, str] | None = None
    is_time: bool = False


@dataclass
class Table:
    name: str
    source: Select[Any] | Sequence[Any]
    columns: Sequence[Column]
    # A column's key, after a minus for descending order.
    default_sort: str
    # What the database searches. A table of a list searches every column.
    search: Sequence[Any] = ()
    filters: Sequence[Filter] = ()
    # Makes the database's order the same on every page.
    tiebreak: Any = None
    # Arguments of the URL that belong to the page, and outlast a search or a sort.
    keeps: Sequence[str] = ()
    # The source without its joins: far quicker to count, while nothing narrows it.
    unjoined: Select[Any] | None = None
    problems: dict[str, str] = field(default_factory=dict, init=False)

    @property
    def sort(self) -> str:
        asked = request.args.get("sort", "")
        known = any(c.key == asked.removeprefix("-") and self.sorts_by(c) for c in self.columns)
        return asked if known else self.default_sort

    @property
    def is_narrowed(self) -> bool:
        return any(request.args.get(key) for key in ("q", *(f.key for f in self.filters)))

    @property
    def cleared_url(self) -> str:
        return self.url(q=None, sort=None, **{chooser.key: None for chooser in self.filters})

    def sorts_by(self, column: Column) -> bool:
        return column.order is not None or not isinstance(self.source, Select)

    def url(self, **changes: Any) -> str:
        kept = {"q", "sort", "tab", "rule", *self.keeps, *(f.key for f in self.filters)}
        values: dict[str, Any] = {k: v for k, v in request.args.items() if v and k in kept}
        return url_for(request.endpoint or "", **values | changes | (request.view_args or {}))

    def respond(self, template: str, status: int = 200, **context: Any) -> ResponseReturnValue:
        found = self._matching()
        if request.args.get("format") == "csv" and not self.problems:
            disposition = {"Content-Disposition": f'attachment; filename="{self.name}.csv"'}
            return Response(stream_with_context(self._csv(found)), 200, disposition, "text/csv")
        total = _count(found if self.is_narrowed or self.unjoined is None else self.unjoined)
        pages = max(1, -(-total // PAGE_SIZE))
        number = min(max(1, request.args.get("page", 1, int)), pages)
        first = (number - 1) * PAGE_SIZE
        rows = list(_rows(_slice(found, first, first + PAGE_SIZE)))
        page = {"rows": rows, "number": number, "pages": pages, "total": total, "first": first + 1}
        return render_template(template, table=self, page=page, **context), status

    def _matching(self) -> Select[Any] | list[Any]:
        tests = [f.narrow(value) for f in self.filters if (value := self._chosen(f)) is not None]
        words = request.args.get("q", "").split()[:10]
        column = next(c for c in self.columns if c.key == self.sort.removeprefix("-"))
        descending = self.sort.startswith("-")
        if isinstance(self.source, Select):
            tests += [or_(*(mentions(c, w) for c in self.search)) for w in words]
            keys = [key.desc() if descending else key for key in (column.order, self.tiebreak)]
            return self.source.where(*tests).order_by(None).order_by(*keys)
        if words:
            tests.append(lambda row: self._mentions(row, words))
        rows = [row for row in self.source if all(test(row) for test in tests)]
        return sorted(rows, key=lambda row: _sort_key(column.value(row)), reverse=descending)

    def _mentions(self, row: Any, words: list[str]) -> bool:
        text = " ".join(_as_text(column.value(row)) for column in self.columns).casefold()
        return all(word.casefold() in text for word in words)

    def _chosen(self, chooser: Filter) -> Any:
        text = request.args.get(chooser.key, "").strip()
        try:
            if text and chooser.options is not None and text not in chooser.options:
                raise ValueError("That is not one of the choices.")
            return (read_time(text) if chooser.is_time else text) if text else None
        except ValueError as error:
            self.problems[chooser.key] = str(error)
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
    """A wall-clock time from the URL, in the person's zone."""
    try:
        local = datetime.fromisoformat(text).replace(tzinfo=None)
    except ValueError:
        raise ValueError("That is not a date and time that we can read.") from None
    return to_utc(local, zone(), Occurrence.FIRST)


def spreadsheet_cell(value: Any) -> str:
    """A spreadsheet would run text that starts like a formula."""
    text = _as_text(value)
    is_number = isinstance(value, int | float)
    return f"'{text}" if not is_number and text.lstrip().startswith(_FORMULA_STARTS) else text


def choices(values: Iterable[str]) -> dict[str, str]:
    return {value: say_words(value) for value in values}


def _as_text(value: Any) -> str:
    if isinstance(value, datetime):
        return value.astimezone(zone()).isoformat(timespec="seconds")
    if isinstance(value, list | tuple):
        return ", ".join(_list_item(str(item)) for item in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)


def _list_item(text: str) -> str:
    """In quotes where it could be taken for several, so that an import reads it back."""
    return '"{}"'.format(text.replace('"', '""')) if set(text) & set(',;|"') else text


def _sort_key(value: Any) -> tuple[bool, Any]:
    return value is not None, value.casefold() if isinstance(value, str) else value


def _count(found: Select[Any] | list[Any]) -> int:
    if isinstance(found, list):
        return len(found)
    counting = found.order_by(None).with_only_columns(func.count(), maintain_column_froms=True)
    return db.session.scalar(counting) or 0


def _slice(found: Select[Any] | list[Any], start: int, stop: int) -> Select[Any] | list[Any]:
    return found[start:stop] if isinstance(found, list) else found.slice(start, stop)


def _rows(found: Select[Any] | list[Any]) -> Iterable[Any]:
    if isinstance(found, list):
        return found
    result = db.session.execute(found.execution_options(yield_per=1000))
    return result.scalars() if len(found.column_descriptions) == 1 else result
