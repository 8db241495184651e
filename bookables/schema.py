"""Brings the database up to this release."""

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
    """Safe when several processes start together: the upgrade runs under the write lock."""
    config = Config()
    config.set_main_option("script_location", str(packaged("migrations")).replace("%", "%%"))
    scripts = ScriptDirectory.from_config(config)
    current = MigrationContext.configure(db.session.connection()).get_current_revision()
    stop_reading()
    if current == scripts.get_current_head():
        return
    if current and current not in {script.revision for script in scripts.walk_revisions()}:
        raise SetupError("This database belongs to a newer Bookables. Upgrade the program.")
    with _references_unenforced(), writing():
        connection = config.attributes["connection"] = db.session.connection()
        command.upgrade(config, "head")
        is_sqlite = db.engine.name == "sqlite"
        if is_sqlite and (broken := connection.exec_driver_sql("PRAGMA foreign_key_check").first()):
            raise SetupError(f"The upgrade was undone: it broke a reference from {broken[0]}.")


@contextmanager
def _references_unenforced() -> Iterator[None]:
    """SQLite alters a table by dropping it, which its foreign keys would refuse or cascade.

    They can be turned off only outside a transaction, so this is done as a connection opens.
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
