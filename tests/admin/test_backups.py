from contextlib import closing

import pytest

from bookables.errors import Conflict, SetupError
from bookables.services.admin import backups
from tests.support.filled import all_rows, fill
from tests.support.inline import InlineSite
from tests.support.sites import campus


def back_up(site, path):
    with site.app.app_context():
        backups.back_up(path)


def restore(site, path, **options):
    with site.app.app_context():
        backups.restore(path, **options)


def test_a_round_trip_through_either_database_keeps_every_row(site, tmp_path, each_database):
    fill(site)
    back_up(site, tmp_path / "first.zip")
    saved = all_rows(site)

    (tmp_path / "other").mkdir()
    with closing(InlineSite(tmp_path / "other", each_database)) as other:
        restore(other, tmp_path / "first.zip")
        assert all_rows(other) == saved
        assert other.settings.secret_key() == site.settings.secret_key()
        back_up(other, tmp_path / "second.zip")
        assert other.book(3, "10:00", "11:00") == len(saved["bookings"]) + 1

    site.book(3, "12:00", "13:00")
    with pytest.raises(Conflict, match="--replace"):
        restore(site, tmp_path / "second.zip")
    restore(site, tmp_path / "second.zip", replace=True)
    assert all_rows(site) == saved


def test_a_damaged_backup_is_refused_and_changes_nothing(site, tmp_path):
    site.apply(campus())
    path = tmp_path / "backup.zip"
    back_up(site, path)
    whole, before = path.read_bytes(), all_rows(site)
    assert path.stat().st_mode & 0o077 == 0

    for damaged in (b"", whole[: len(whole) // 2], whole[:2000] + b"x" * 50 + whole[2050:]):
        path.write_bytes(damaged)
        with pytest.raises(SetupError, match="not a whole Bookables backup"):
            restore(site, path, replace=True)
    assert all_rows(site) == before


@pytest.mark.both_databases
class TestOnEachDatabase:
    def test_secrets_stay_readable_where_the_environment_sets_another_key(
        self, site, tmp_path, monkeypatch
    ):
        site.apply(campus())
        site.api("root", "PATCH", "/settings/oidc", secret="the client's")
        site.api("root", "POST", "/webhooks", name="chat", url=f"https://chat.test/{'x' * 1900}")
        back_up(site, tmp_path / "backup.zip")

        monkeypatch.setenv("BOOKABLES_SECRET_KEY", "another")
        restore(site, tmp_path / "backup.zip", replace=True)
        assert site.api("root", "GET", "/settings/oidc")[1]["has_secret"]
        assert site.api("root", "GET", "/webhooks")[1]["items"][0]["host"] == "chat.test"
