import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import select, text

from bookables.db import Base, db, writing
from bookables.errors import SetupError
from bookables.models.booking_stamps import STAMPS
from bookables.models.rules import Rule
from bookables.schema import upgrade_database

pytestmark = pytest.mark.both_databases


def test_the_migrations_match_the_models(site):
    with site.app.app_context():
        context = MigrationContext.configure(db.session.connection())
        assert compare_metadata(context, [Base.metadata, STAMPS.metadata]) == []


def test_a_fresh_site_has_two_rules(site):
    rules = [
        (r.name, r.priority, r.forbid_time, r.max_time, r.max_items, r.start_now)
        for r in site.rows(select(Rule).order_by(Rule.id))
    ]
    assert rules == [("default", 1, 180, 120, 1000, True), ("admins", 999, 1500, 1440, 1000, True)]


def test_a_newer_database_is_refused(site):
    with site.app.app_context():
        with writing():
            db.session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
        with pytest.raises(SetupError, match="newer Bookables"):
            upgrade_database()
