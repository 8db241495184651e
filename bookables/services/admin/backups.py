"""Backs up and restores a site.

A backup is one archive that holds the secret key and the database. The database is always saved as
an SQLite file, so a backup can also move a site between SQLite and PostgreSQL.
"""

import os
import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flask import Flask
from sqlalchemy import Connection, Table, func, select, text
from sqlalchemy.exc import DatabaseError

from bookables.application import create_headless_app
from bookables.db import Base, close_connections, db, stop_reading, writing
from bookables.errors import Conflict, SetupError
from bookables.models.hardware import Node
from bookables.models.people import User
from bookables.schema import upgrade_database
from bookables.services.admin import stored_secrets
from bookables.services.storage import purging
from bookables.settings import Settings, current_settings

DATABASE, KEY = "bookables.sqlite", "secret-key"
ROWS_AT_ONCE = 5000


def back_up(target: Path) -> None:
    """Writes a backup. It reads one snapshot and takes no lock, so the site can keep running."""
    stop_reading()
    snapshot = {"isolation_level": "REPEATABLE READ"} if db.engine.name == "postgresql" else {}
    with _scratch_site(target.parent) as (app, home), db.engine.connect() as source:
        source.execution_options(**snapshot)
        with app.app_context():
            upgrade_database()
            with writing():
                _replace_rows(source, db.session.connection())
            close_connections()
        with zipfile.ZipFile(
            home / "backup", "w", zipfile.ZIP_DEFLATED, compresslevel=3
        ) as archive:
            archive.write(home / DATABASE, DATABASE)
            archive.writestr(KEY, current_settings().secret_key())
        (home / "backup").chmod(0o600)
        with (home / "backup").open("rb") as written:
            os.fsync(written.fileno())
        (home / "backup").replace(target)


def restore(source: Path, *, replace: bool = False) -> None:
    """Restores the whole backup or none of it. A backup from an older release is upgraded first."""
    settings = current_settings()
    with _scratch_site(settings.home) as (app, home):
        try:
            with zipfile.ZipFile(source) as archive, (home / DATABASE).open("wb") as unpacked:
                shutil.copyfileobj(archive.open(DATABASE), unpacked)
                key = archive.read(KEY)
            # The key is put in place first, because a migration may encrypt something with it.
            (home / KEY).touch(0o600)
            (home / KEY).write_bytes(key)
            with app.app_context():
                db.session.execute(text("SELECT version_num FROM alembic_version")).one()
                upgrade_database()
                engine = db.engine
        except (zipfile.BadZipFile, zlib.error, KeyError, DatabaseError, sqlite3.Error) as error:
            raise SetupError(f"{source} is not a whole Bookables backup.") from error
        with engine.connect() as saved, writing():
            in_use = db.session.scalar(select(User.id)) or db.session.scalar(select(Node.id))
            if in_use and not replace:
                raise Conflict("This site has data. To overwrite it, add --replace.")
            _replace_rows(saved, db.session.connection())
            purging.postpone_all()
            if os.environ.get("BOOKABLES_SECRET_KEY"):
                # This variable overrides the backup's key, so the secrets are encrypted again.
                stored_secrets.reseal(key.decode())
        (home / KEY).replace(settings.home / KEY)


@contextmanager
def _scratch_site(folder: Path) -> Iterator[tuple[Flask, Path]]:
    """Yields the app and home of a temporary, empty SQLite site inside this folder."""
    if not folder.is_dir():
        raise SetupError(f"There is no folder {folder}.")
    with tempfile.TemporaryDirectory(prefix=".bookables-", dir=folder) as name:
        app = create_headless_app(Settings(Path(name).resolve()))
        try:
            yield app, Path(name)
        finally:
            with app.app_context():
                close_connections()


def _replace_rows(source: Connection, target: Connection) -> None:
    tables = Base.metadata.sorted_tables
    for table in reversed(tables):
        target.execute(table.delete())
    for table in tables:
        query = select(table).order_by(*table.primary_key)
        rows = source.execute(query.execution_options(yield_per=ROWS_AT_ONCE)).mappings()
        for part in rows.partitions():
            target.execute(table.insert(), [dict(row) for row in part])
        continue_ids(target, table)


def continue_ids(target: Connection, table: Table) -> None:
    """On PostgreSQL, makes the table's id sequence continue after the highest id in the table."""
    if target.dialect.name == "postgresql" and (key := table.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(table.name, key.name)
        following = select(func.coalesce(func.max(key), 0) + 1).scalar_subquery()
        target.execute(select(func.setval(sequence, following, False)))
