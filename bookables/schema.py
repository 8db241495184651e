"""Upgrades the database's schema to this release."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import event

from bookables.db import close_connections, db, stop_reading, writing
from bookables.errors import SetupError
from bookables.settings import packaged


def upgrade_database() -> None:
    """Runs the migrations that the database lacks.

    They run under the write lock, so several processes may start at the same time.
    """
    config = Config()
    config.set_main_option("script_location", str(packaged("migrations")).replace("%", "%%"))
    scripts = ScriptDirectory.from_config(config)
    current = MigrationContext.configure(db.session.connection()).get_current_revision()
    stop_reading()
    if current == scripts.get_current_head():
        return
    if current and current not in {script.revision for script in scripts.walk_revisions()}:
        raise SetupError("This database belongs to a newer Bookables. Upgrade the program.")
    with _foreign_keys_off(), writing():
        connection = config.attributes["connection"] = db.session.connection()
        command.upgrade(config, "head")
        is_sqlite = db.engine.name == "sqlite"
        if is_sqlite and (broken := connection.exec_driver_sql("PRAGMA foreign_key_check").first()):
            raise SetupError(f"The upgrade was undone: it broke a reference from {broken[0]}.")


@contextmanager
def _foreign_keys_off() -> Iterator[None]:
    """Turns off SQLite's foreign keys for the length of an upgrade.

    A migration alters an SQLite table by dropping and recreating it, which foreign keys would
    refuse, or answer by deleting rows. They can be turned off only outside a transaction, so this
    is done as each connection opens.
    """

    def turn_off(connection: Any, _record: Any) -> None:
        if db.engine.name == "sqlite":
            connection.execute("PRAGMA foreign_keys = OFF")

    close_connections()
    event.listen(db.engine, "connect", turn_off)
    try:
        yield
    finally:
        event.remove(db.engine, "connect", turn_off)
        close_connections()
