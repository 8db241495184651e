"""The database session, and the lock under which everything is written."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple

from flask_sqlalchemy import SQLAlchemy
from sqlalchemy import ColumnElement, Connection, Engine, MetaData, Select, event, text
from sqlalchemy import Row as PlainRow
from sqlalchemy.orm import DeclarativeBase

from hypervisor.locking import file_lock

Row = TypeVar("Row")
Columns = TypeVarTuple("Columns")

WRITE_LOCK_KEY = 0x626F6F6B
SQLITE_BEGIN_WRITING = "BEGIN IMMEDIATE"
LOCK_WAIT_SECONDS = 30
_queueing = threading.Lock()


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
    if engine.dialect.name != "sqlite":
        return

    @event.listens_for(engine, "connect")
    def on_connect(connection: Any, _record: Any) -> None:
        # The driver's own transactions begin at the first write, too late to guard a check.
        connection.isolation_level = None
        connection.execute(f"PRAGMA busy_timeout = {LOCK_WAIT_SECONDS * 1000}")
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA foreign_keys = ON")
        # SQLite's own knows only ASCII, and would tell ÓPTICA from óptica.
        connection.create_function("lower", 1, _lower, deterministic=True)

    @event.listens_for(engine, "begin")
    def on_begin(connection: Connection) -> None:
        locking = connection.get_execution_options().get("write_lock")
        connection.exec_driver_sql(SQLITE_BEGIN_WRITING if locking else "BEGIN")


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def mentions(column: ColumnElement[str], word: str) -> ColumnElement[bool]:
    """In any letter case. For ASCII, SQLite needs no `lower`, which is slow on a long table."""
    plain = word.isascii() and db.engine.name == "sqlite"
    return (column.contains if plain else column.icontains)(word, autoescape=True)


def take_write_lock(connection: Connection) -> None:
    """On SQLite, a connection with the `write_lock` option took it as it began."""
    if connection.dialect.name == "postgresql":
        connection.execute(text(f"SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s'"))
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": WRITE_LOCK_KEY})


@contextmanager
def take_turn() -> Iterator[None]:
    """SQLite's own wait sleeps and tries again, which wastes time and can starve a process.

    Only one thread of a process queues, so processes take turns, and each does the rest of its
    work while another writes.
    """
    if db.engine.name != "sqlite":
        yield
        return
    with _queueing, file_lock(Path(f"{db.engine.url.database}-turn")):
        yield


@contextmanager
def writing(*, dry_run: bool = False) -> Iterator[None]:
    """Lock, read afresh, check, write, commit. An inner block joins the outer one.

    Never call a host from inside it. A dry run rolls back instead, to preview a change.
    """
    info = db.session.info
    if "after_commit" in info:
        assert not dry_run, "only the outer block can be a dry run"
        yield
        return
    # Forgets what was read before the lock.
    db.session.rollback()
    info["after_commit"] = callbacks = dict[Callable[[], None], None]()
    try:
        with take_turn():
            try:
                take_write_lock(db.session.connection(execution_options={"write_lock": True}))
                yield
                if dry_run:
                    return
                for finish, keys in info.get("before_commit", {}).items():
                    finish(keys)
                db.session.commit()
            finally:
                db.session.rollback()
    finally:
        del info["after_commit"]
        info.pop("before_commit", None)
    for callback in callbacks:
        callback()


def before_commit(finish: Callable[[set[int]], None], key: int) -> None:
    """Runs `finish` once, on all the keys given for it, as the `writing` block ends."""
    db.session.info.setdefault("before_commit", {}).setdefault(finish, set()).add(key)


def after_commit(callback: Callable[[], None]) -> None:
    """Runs `callback` once, after the present `writing` block has committed."""
    db.session.info["after_commit"][callback] = None


def fetch_all(query: Select[Row], **values: object) -> Sequence[Row]:
    """Building a query costs more than running it, so a hot path keeps its own in a constant,
    and gives `values` for its `bindparam`s.
    """
    return db.session.scalars(query, values).all()


def fetch_one(query: Select[Row], **values: object) -> Row | None:
    return db.session.scalars(query, values).unique().one_or_none()


def fetch_rows(query: Select[*Columns], **values: object) -> Sequence[PlainRow[*Columns]]:
    """For a query of columns. It is several times quicker, since it goes past the ORM."""
    session = db.session()
    if session.autoflush:
        session.flush()
    return session.connection().execute(query, values).all()


def once_a_transaction(read: Callable[[], Row]) -> Callable[[], Row]:
    """For what is asked again and again. A plain value must not change in the transaction."""

    @wraps(read)
    def remembering() -> Row:
        session = db.session()
        known: tuple[object, Row] | None = session.info.get(read)
        if known is None or known[0] is not session.get_transaction():
            answer = read()
            known = session.info[read] = session.get_transaction(), answer
        return known[1]

    return remembering


def is_writing() -> bool:
    return "after_commit" in db.session.info


def require_writing() -> None:
    """Guards a function that changes rows and leaves the transaction to its caller."""
    if not is_writing():
        raise RuntimeError("This must be called inside a `writing` block.")


def stop_reading() -> None:
    """Ends the read transaction, before a slow call."""
    assert not is_writing(), "slow calls do not belong under the write lock"
    db.session.rollback()


def close_connections() -> None:
    """Before a fork: a connection must not be shared with a child, least of all SQLite's."""
    db.session.remove()
    db.engine.dispose()
