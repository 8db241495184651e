"""A filled database of each earlier revision is brought up to date, and loses nothing."""

import shutil

import pytest
import sqlalchemy
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from sqlalchemy import MetaData
from sqlalchemy.exc import IntegrityError

from bookables import schema
from bookables.db import Base, db, writing
from bookables.errors import SetupError
from bookables.models.desktops import Desktop
from bookables.sealing import unseal
from bookables.services.admin.backups import continue_ids
from bookables.settings import packaged
from tests.support.filled import all_rows, fill

pytestmark = pytest.mark.both_databases

SCRIPTS = ScriptDirectory(str(packaged("migrations")))
RELEASED = ["0002"]
# No site was ever left between the first two revisions.
REVISIONS = [
    pytest.param(script.revision, marks=[] if script.revision in RELEASED else [pytest.mark.long])
    for script in SCRIPTS.walk_revisions("0002", "head")
]
# Stands for the next release. SQLite rebuilds each of these tables, to which others refer.
NEXT = f"""
import sqlalchemy as sa
from alembic import op

revision, down_revision = "next", "{SCRIPTS.get_current_head()}"

def upgrade():
    for table in ("users", "bookings", "share_lists"):
        with op.batch_alter_table(table) as batch:
            batch.add_column(sa.Column("colour", sa.String(8)))
        op.execute(f"UPDATE {{table}} SET colour = 'red'")
        with op.batch_alter_table(table) as batch:
            batch.alter_column("colour", nullable=False, server_default="red")
"""


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Adds a migration to the program."""

    def add(script):
        folder = shutil.copytree(packaged("migrations"), tmp_path / "migrations")
        (folder / "versions" / "next.py").write_text(script)
        monkeypatch.setattr(schema, "packaged", lambda _: folder)

    return add


def with_plain_passwords(site):
    """Returns all rows, with the desktops' first passwords as they were stored before 0008."""
    rows = all_rows(site)
    with site.app.app_context():
        rows["desktops"] = [
            {**row, "guest_password": unseal(row["guest_password"])} for row in rows["desktops"]
        ]
    return rows


def take_back(site, revision, rows):
    """Makes the revision's tables, and puts back what they have columns for.

    Where a migration removes or reshapes a column that needs a value, supply that value here.
    """
    config = Config()
    config.set_main_option("script_location", SCRIPTS.dir)
    with site.app.app_context(), writing():
        connection = config.attributes["connection"] = db.session.connection()
        (present := MetaData()).reflect(connection)
        for table in reversed(Base.metadata.sorted_tables):
            connection.execute(table.delete())
        present.drop_all(connection)
        command.upgrade(config, revision)
        (old := MetaData()).reflect(connection)
        tables = [table for table in Base.metadata.sorted_tables if table.name in old.tables]
        for table in reversed(tables):
            connection.execute(table.delete())
        kept = {}
        for table in (table for table in tables if rows[table.name]):
            names = [column.name for column in table.c if column.name in old.tables[table.name].c]
            kept[table.name] = [{name: row[name] for name in names} for row in rows[table.name]]
            # With today's types, and none of today's defaults.
            shape = sqlalchemy.table(
                table.name, *(sqlalchemy.column(n, table.c[n].type) for n in names)
            )
            connection.execute(shape.insert(), kept[table.name])
            continue_ids(connection, table)
    return kept


@pytest.mark.parametrize("revision", REVISIONS)
def test_an_upgrade_keeps_every_row_and_the_site_goes_on(site, release, revision):
    fill(site)
    rows_of = with_plain_passwords if revision < "0008" else all_rows
    before = take_back(site, revision, rows_of(site))
    release(NEXT)
    with site.app.app_context():
        schema.upgrade_database()

    after = rows_of(site)
    if "0011" <= revision < "0014":
        # Migration 0014 asks for every domain to be updated, so that it becomes isolated.
        before["desktops"] = [row | {"seed_outdated": True} for row in before["desktops"]]
    for table, rows in before.items():
        assert [{name: row[name] for name in rows[0]} for row in after[table]] == rows
    assert len(before) > 25
    site.run_until("11:00", step=3600)
    site.run_until("11:02", step=60)
    assert site.state(1) == "finished"
    assert site.book(2, "12:00", "13:00") > len(before["bookings"])
    with site.app.app_context(), pytest.raises(IntegrityError), writing():
        db.session.get_one(Desktop, 1).owner_id = 999


def test_an_upgrade_that_breaks_a_reference_changes_nothing(site, release):
    fill(site)
    before = all_rows(site)
    release(f"{NEXT}    op.execute('DELETE FROM rules')\n")
    with site.app.app_context(), pytest.raises((IntegrityError, SetupError)):
        schema.upgrade_database()

    assert all_rows(site) == before
    with site.app.app_context():
        (tables := MetaData()).reflect(db.engine, only=["users"])
    assert "colour" not in tables.tables["users"].c
