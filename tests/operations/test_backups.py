from contextlib import closing

import pytest
from sqlalchemy import select

from bookables.db import Base, db
from bookables.errors import Conflict, SetupError
from bookables.services import backups
from tests.support.inline import InlineSite
from tests.support.sites import campus


def rows(site):
    with site.app.app_context():
        return {
            table.name: db.session.execute(select(table).order_by(*table.primary_key)).all()
            for table in Base.metadata.sorted_tables
        }


def back_up(site, path):
    with site.app.app_context():
        backups.back_up(path)


def restore(site, path, **options):
    with site.app.app_context():
        backups.restore(path, **options)


def test_a_round_trip_through_either_database_keeps_every_row(site, tmp_path, each_database):
    site.apply(campus(profile="A40-4Q"))
    site.book(1, "08:00", "09:00")
    site.book(2, "10:00", "11:00")
    site.work()
    back_up(site, tmp_path / "first.zip")
    saved = rows(site)

    (tmp_path / "other").mkdir()
    with closing(InlineSite(tmp_path / "other", each_database)) as other:
        restore(other, tmp_path / "first.zip")
        assert rows(other) == saved
        assert other.settings.secret_key() == site.settings.secret_key()
        back_up(other, tmp_path / "second.zip")
        assert other.book(3, "10:00", "11:00") == 3

    site.book(3, "12:00", "13:00")
    with pytest.raises(Conflict, match="--replace"):
        restore(site, tmp_path / "second.zip")
    restore(site, tmp_path / "second.zip", replace=True)
    assert rows(site) == saved


def test_a_damaged_backup_is_refused_and_changes_nothing(site, tmp_path):
    site.apply(campus())
    path = tmp_path / "backup.zip"
    back_up(site, path)
    whole, before = path.read_bytes(), rows(site)
    assert path.stat().st_mode & 0o077 == 0

    for damaged in (b"", whole[: len(whole) // 2], whole[:2000] + b"x" * 50 + whole[2050:]):
        path.write_bytes(damaged)
        with pytest.raises(SetupError, match="not a whole Bookables backup"):
            restore(site, path, replace=True)
    assert rows(site) == before
