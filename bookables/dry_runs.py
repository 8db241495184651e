"""Lets a transaction try out changes without locking anything that another transaction needs.

Just before the transaction first writes to a table, the table is copied to a temporary table of the
same name. Both databases look for a name among the temporary tables first, so from then on every
statement reads and writes the copy. Only this connection can see the copies, and its rollback drops
them. The real tables are only ever read.

A copy has its table's indexes, unique constraints and checks, but no foreign keys, because a
temporary table cannot refer to a real one. The effects of ON DELETE are therefore applied here.
"""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, cast

from sqlalchemy import (
    ColumnElement,
    Connection,
    Delete,
    MetaData,
    Table,
    TableClause,
    UpdateBase,
    column,
    event,
    false,
    func,
    select,
    table,
)
from sqlalchemy.schema import CreateIndex, CreateTable

from bookables import clock

# Copying years of history would take seconds. No rule looks further back than this.
HISTORY_COPIED = timedelta(days=31)


def write_to_copies(connection: Connection, metadata: MetaData) -> None:
    """Sends all writes of the connection's new transaction to temporary copies of the tables."""
    if connection.dialect.name == "postgresql":
        # All tables must be read as of one moment, which SQLite does by itself.
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    copies = _Copies(connection, metadata)
    event.listen(connection, "before_execute", copies.before_execute)
    event.listen(connection, "after_execute", copies.after_execute)


class _Copies:
    """The temporary tables of one transaction."""

    def __init__(self, connection: Connection, metadata: MetaData) -> None:
        self._connection, self._tables = connection, metadata.tables
        self._copied: set[Table] = set()

    def before_execute(self, _connection: Connection, statement: Any, *_: Any) -> None:
        if isinstance(statement, UpdateBase):
            target = self._target_of(statement)
            if target not in self._copied:
                self._copied.add(target)
                self._copy(target)

    def after_execute(self, _connection: Connection, statement: Any, *_: Any) -> None:
        if isinstance(statement, Delete):
            self._follow_deletion(self._target_of(statement))

    def _target_of(self, statement: UpdateBase) -> Table:
        return self._tables[cast(TableClause, statement.table).name]

    def _copy(self, original: Table) -> None:
        connection, dialect = self._connection, self._connection.dialect
        if dialect.name == "postgresql":
            name = dialect.identifier_preparer.format_table(original)
            connection.exec_driver_sql(f"CREATE TEMP TABLE {name} (LIKE {name} INCLUDING ALL)")
            # A prepared statement would otherwise go on using the real table.
            connection.exec_driver_sql("DISCARD PLANS")
            self._fill(original)
            connection.exec_driver_sql(f"ANALYZE {name}")
        else:
            definition = CreateTable(original, include_foreign_key_constraints=[])
            sql = str(definition.compile(dialect=dialect))
            connection.exec_driver_sql(sql.replace("CREATE TABLE", "CREATE TEMP TABLE", 1))
            self._fill(original)
            for index in original.indexes:
                connection.execute(CreateIndex(index))

    def _fill(self, copy: Table) -> None:
        columns = (column(each.name, each.type) for each in copy.columns)
        real = table(copy.name, *columns, schema=self._connection.dialect.default_schema_name)
        rows = select(real)
        if needed := self._needed_rows().get(copy.name):
            # The newest row is always copied, so that SQLite gives new rows unused ids.
            newest = select(func.max(real.c.id)).correlate(None).scalar_subquery()
            rows = rows.where(needed(real) | (real.c.id == newest))
        self._connection.execute(copy.insert().from_select(list(copy.columns), rows))

    def _needed_rows(self) -> dict[str, Callable[[TableClause], ColumnElement[bool]]]:
        """Returns, for each table that grows with the site's age, which of its rows are copied."""
        since, bookings = clock.now() - HISTORY_COPIED, self._tables["bookings"]

        def is_recent(rows: TableClause) -> ColumnElement[bool]:
            return (rows.c.ends_at > since) | rows.c.state.in_(["confirmed", "active"])

        return {
            "bookings": is_recent,
            "seats": lambda seats: seats.c.booking_id.in_(
                select(bookings.c.id).where(is_recent(bookings))
            ),
            "tasks": lambda tasks: tasks.c.state == "pending",
            "notices": lambda notices: notices.c.created_at > since,
            "events": lambda _: false(),
        }

    def _follow_deletion(self, parent: Table) -> None:
        """Deletes or unlinks the rows that referred to deleted ones, as their foreign keys say."""
        for child in self._tables.values():
            for key in child.foreign_keys:
                if not (key.ondelete and key.references(parent)):
                    continue
                orphaned = key.parent.is_not(None) & key.parent.not_in(select(key.column))
                if self._connection.scalar(select(key.parent).where(orphaned).limit(1)) is None:
                    continue
                unlink = child.update().values({key.parent: None})
                change = child.delete() if key.ondelete == "CASCADE" else unlink
                self._connection.execute(change.where(orphaned))
