"""The database session, the lock under which everything is written, and helpers for queries."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple

from flask_sqlalchemy import SQLAlchemy
from sqlalchemy import (
    ColumnElement,
    Connection,
    Dialect,
    Engine,
    MetaData,
    Select,
    SQLColumnExpression,
    String,
    cast,
    event,
    func,
    text,
    type_coerce,
)
from sqlalchemy import Row as PlainRow
from sqlalchemy.orm import DeclarativeBase
from sqlalchemy.types import UserDefinedType

from bookables import costly_requests, dry_runs
from hypervisor.locking import file_lock

Row = TypeVar("Row")
Value = TypeVar("Value")
Columns = TypeVarTuple("Columns")

# The key of the advisory lock that writers take on PostgreSQL. It spells "book" in ASCII.
WRITE_LOCK_KEY = 0x626F6F6B
SQLITE_BEGIN_WRITING = "BEGIN IMMEDIATE"
LOCK_WAIT_SECONDS = 30
# A long write is saved in parts. The first part is the longest, so that most writes need only one.
FIRST_PART_SECONDS = 1.0
LATER_PART_SECONDS = 0.2
# Starting a desktop takes several short transactions in a row, and they all fit in this pause.
PAUSE_SECONDS = 0.1
_thread_queue = threading.Lock()


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ck": "ck_%(table_name)s_%(constraint_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )


db = SQLAlchemy(model_class=Base)


def configure_engine(engine: Engine) -> None:
    """Sets up each SQLite connection and transaction. PostgreSQL needs no setup."""
    if engine.dialect.name != "sqlite":
        return

    @event.listens_for(engine, "connect")
    def on_connect(connection: Any, _record: Any) -> None:
        # The driver would begin a transaction only at the first write, which is too late to protect
        # the reads before it. So its own handling is turned off, and `on_begin` begins each one.
        connection.isolation_level = None
        connection.execute(f"PRAGMA busy_timeout = {LOCK_WAIT_SECONDS * 1000}")
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA foreign_keys = ON")
        # SQLite's built-in `lower` handles only ASCII, so ÓPTICA would not match óptica.
        connection.create_function("lower", 1, _lower, deterministic=True)

    @event.listens_for(engine, "begin")
    def on_begin(connection: Connection) -> None:
        locking = connection.get_execution_options().get("write_lock")
        connection.exec_driver_sql(SQLITE_BEGIN_WRITING if locking else "BEGIN")


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def mentions(column: SQLColumnExpression[Any], word: str) -> ColumnElement[bool]:
    """Returns the condition that a column contains a word, in any letter case.

    SQLite's LIKE already ignores the case of ASCII letters. For an ASCII word this saves calling
    `lower` on every row, which is slow on a long table.
    """
    plain = word.isascii() and db.engine.name == "sqlite"
    return (column.contains if plain else column.icontains)(word, autoescape=True)


def without_index(column: SQLColumnExpression[Value]) -> ColumnElement[Value]:
    """Returns a column's value, in a form that the database cannot look up in an index.

    Use it in a condition where SQLite would otherwise search by the wrong index. Statistics from
    ANALYZE are no substitute, since they hold only the average number of rows for a value. Almost
    all bookings are finished, so with statistics SQLite expects tens of thousands of active ones,
    and reads whole tables to find a few.
    """
    return func.coalesce(column, column)


def cached_time(column: SQLColumnExpression[datetime]) -> ColumnElement[datetime]:
    """Returns a time column for a query that reads thousands of rows with few distinct times.

    The database sends the time as text, and each distinct text is parsed only once. The rows hold
    ordinary UTC datetimes. Use it only among the selected columns, never in a condition.
    """
    return type_coerce(cast(column, String), _CachedTime())


class _CachedTime(UserDefinedType[datetime]):
    cache_ok = True

    def result_processor(self, dialect: Dialect, coltype: object) -> Callable[[Any], datetime]:
        return _parse_time


@lru_cache(maxsize=8192)
def _parse_time(stored: str) -> datetime:
    return datetime.fromisoformat(stored).replace(tzinfo=UTC)


def take_write_lock(connection: Connection) -> None:
    """Takes the site's write lock, which is held until the transaction ends.

    On SQLite there is nothing to do: a connection with the `write_lock` option takes the lock when
    its transaction begins.
    """
    if connection.dialect.name == "postgresql":
        connection.execute(text(f"SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s'"))
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": WRITE_LOCK_KEY})


@contextmanager
def take_turn() -> Iterator[None]:
    """Queues for SQLite's write lock, by way of a file lock.

    SQLite itself waits by sleeping and trying again, which wastes time and can starve a process.
    Only one thread of each process queues for the file lock at a time. The processes therefore
    alternate, and each does the rest of its work while another writes.
    """
    if db.engine.name != "sqlite":
        yield
        return
    with _thread_queue, file_lock(Path(f"{db.engine.url.database}-turn")):
        yield


class _Write:
    """The transaction of the outermost `writing` block."""

    def __init__(self, *, dry_run: bool, in_parts: bool) -> None:
        self.dry_run, self.in_parts = dry_run, in_parts
        self.before_commit: dict[Callable[[set[int]], None], set[int]] = {}
        self.after_commit: dict[Callable[[], None], None] = {}
        self.part_ends_at = float("inf")
        self._cleanup = ExitStack()

    def begin(self, part_seconds: float) -> None:
        # Rows that were read before the lock was taken may be out of date, so they are discarded.
        db.session.rollback()
        if not self.dry_run:
            self._cleanup.enter_context(take_turn())
        db.session.info["write"] = self
        self._cleanup.callback(db.session.info.pop, "write")
        self._cleanup.callback(db.session.rollback)
        if self.dry_run:
            dry_runs.write_to_copies(db.session.connection(), Base.metadata)
        else:
            take_write_lock(db.session.connection(execution_options={"write_lock": True}))
            if self.in_parts:
                self.part_ends_at = time.monotonic() + part_seconds

    def commit(self) -> None:
        for finish, keys in self.before_commit.items():
            finish(keys)
        db.session.commit()
        self.close()
        callbacks, self.before_commit, self.after_commit = self.after_commit, {}, {}
        for callback in callbacks:
            callback()

    def close(self) -> None:
        """Rolls back whatever has not been committed, and releases the lock."""
        self._cleanup.close()


@contextmanager
def writing(*, dry_run: bool = False, in_parts: bool = False) -> Iterator[None]:
    """Runs a block as one transaction under the site's write lock, and commits it.

    Rows are read afresh inside the block, so what it checks is still true when it writes. A nested
    block joins the outer one. Never call a node from inside the block, since every other writer
    would wait for the answer.

    A dry run previews a change. It takes no lock, writes to private copies of the tables, and is
    rolled back. It counts as one of the person's costly requests.

    With `in_parts`, an outermost block may be several transactions. See `let_others_write`.
    """
    if is_writing():
        assert not dry_run, "only the outer block can be a dry run"
        yield
        return
    if dry_run:
        costly_requests.admit()
    write = _Write(dry_run=dry_run, in_parts=in_parts)
    try:
        write.begin(FIRST_PART_SECONDS)
        yield
        if not dry_run:
            write.commit()
    finally:
        write.close()


def let_others_write() -> bool:
    """If the lock has been held long, commits the work so far and lets other writers go first.

    A long loop calls this between its items, wherever it would be safe to stop for good. It does
    nothing unless the outermost block is `in_parts`. Returns whether it committed, in which case
    the site may have changed since the rows were last read.
    """
    write = _current_write()
    if time.monotonic() < write.part_ends_at:
        return False
    write.commit()
    time.sleep(PAUSE_SECONDS)
    write.begin(LATER_PART_SECONDS)
    return True


@contextmanager
def in_one_part() -> Iterator[None]:
    """Keeps `let_others_write` from committing in the middle of this piece of a long write."""
    write = _current_write()
    part_ends_at, write.part_ends_at = write.part_ends_at, float("inf")
    try:
        yield
    finally:
        write.part_ends_at = part_ends_at


def _current_write() -> _Write:
    require_writing()
    write: _Write = db.session.info["write"]
    return write


def before_commit(finish: Callable[[set[int]], None], key: int) -> None:
    """Calls `finish` once, just before the commit, with all the keys that were given for it."""
    _current_write().before_commit.setdefault(finish, set()).add(key)


def after_commit(callback: Callable[[], None]) -> None:
    """Runs `callback` once, after the current `writing` block has committed."""
    _current_write().after_commit[callback] = None


def fetch_all(query: Select[Row], **values: object) -> Sequence[Row]:
    """Returns the objects or single values that a query selects.

    Building a query costs more than running it. Code that runs often therefore keeps its query in
    a constant, and passes `values` for the query's `bindparam`s.
    """
    return db.session.scalars(query, values).all()


def fetch_one(query: Select[Row], **values: object) -> Row | None:
    return db.session.scalars(query, values).unique().one_or_none()


def fetch_rows(query: Select[*Columns], **values: object) -> Sequence[PlainRow[*Columns]]:
    """Returns the rows of a query of columns. It bypasses the ORM, so is several times faster."""
    session = db.session()
    if session.autoflush:
        session.flush()
    return session.connection().execute(query, values).all()


def once_a_transaction(read: Callable[[], Row]) -> Callable[[], Row]:
    """Caches a function's result until the current transaction ends.

    A model object in the result follows later changes. Any other value does not, so cache only
    values that the transaction does not change.
    """

    @wraps(read)
    def cached() -> Row:
        session = db.session()
        known: tuple[object, Row] | None = session.info.get(read)
        if known is None or known[0] is not session.get_transaction():
            answer = read()
            known = session.info[read] = session.get_transaction(), answer
        return known[1]

    return cached


def is_writing() -> bool:
    return "write" in db.session.info


def require_writing() -> None:
    """Guards a function that changes rows and leaves the transaction to its caller."""
    if not is_writing():
        raise RuntimeError("This must be called inside a `writing` block.")


def stop_reading() -> None:
    """Ends the read transaction, so that it is not left open during a slow call."""
    assert not is_writing(), "slow calls do not belong under the write lock"
    db.session.rollback()


def close_connections() -> None:
    """Closes all connections. Call it before a fork, since a child must not share them."""
    db.session.remove()
    db.engine.dispose()
