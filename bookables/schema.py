"""Brings the database up to this release."""

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from bookables.db import db, stop_reading, writing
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
    with writing():
        config.attributes["connection"] = db.session.connection()
        command.upgrade(config, "head")
