"""A dry run sees its own changes, saves none, and locks nothing that a writer needs."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from sqlalchemy import delete, func, select, update
from sqlalchemy.exc import IntegrityError

from bookables.db import Base, db, writing
from bookables.models.courses import Course
from bookables.models.people import Group, User, memberships
from bookables.services.admin.sitefile.apply import apply_site
from bookables.services.admin.sitefile.schema import check_site
from bookables.services.people import users
from bookables.services.people.users import UserDraft
from tests.support.filled import all_rows, fill
from tests.support.locks import counting, paused_in
from tests.support.sites import at, campus

pytestmark = pytest.mark.both_databases


def test_dry_runs_take_no_lock_save_nothing_and_foretell_the_change(site):
    site.apply(campus(cards=2))
    site.book(1, "10:00", "11:00")
    site.book(2, "10:00", "11:00")
    site.token("root")
    block = {"card_ids": [1], "profile": None}
    block |= {"start": at("09:00").isoformat(), "end": at("12:00").isoformat()}
    before = all_rows(site)

    with counting(site) as counts:
        status, preview = site.api("root", "POST", "/plans?dry_run=true", **block)
        with site.app.app_context():
            report = apply_site(check_site(campus(cards=3, people=5)), dry_run=True)

    assert (counts.locks, all_rows(site)) == (0, before)
    assert {"node node-1", "user u5", "desktop d5"} <= set(report.changed)
    assert status < 300 and preview["effects"]
    assert site.api("root", "POST", "/plans", **block)[1]["effects"] == preview["effects"]


def test_a_writer_changes_the_very_rows_that_an_open_dry_run_has_changed(site):
    site.apply(campus())

    def change(name):
        for username in ("u1", "newcomer"):
            users.save_user(None, UserDraft(username, name=name))
        db.session.flush()

    @contextmanager
    def dry_run():
        with writing(dry_run=True):
            change("Dry")
            yield

    def write():
        with site.app.app_context(), writing():
            change("Real")

    with ThreadPoolExecutor(1) as pool, paused_in(site, dry_run):
        pool.submit(write).result(timeout=20)

    assert site.rows(select(User.name).where(User.name != "")) == ["Real", "Real"]


def test_a_statement_that_ran_often_before_the_first_write_still_sees_it(site):
    site.apply(campus())
    name = select(User.name).filter_by(username="u1")
    with site.app.app_context():
        with writing(dry_run=True):
            assert {db.session.scalar(name) for _ in range(20)} == {""}
            db.session.execute(update(User).values(name="Dry"))
            assert db.session.scalar(name) == "Dry"
        assert db.session.scalar(name) == ""


def test_copies_keep_their_tables_rows_constraints_and_deletion_rules(site):
    fill(site)
    before = all_rows(site)
    with site.app.app_context(), writing(dry_run=True):
        for table in Base.metadata.sorted_tables:
            key = next(iter(table.primary_key))
            db.session.execute(table.update().values({key: key}))
            copied = db.session.scalar(select(func.count()).select_from(table))
            assert copied == len(before[table.name]) or table.name in ("events", "tasks")
        assert before[memberships.name] and db.session.scalar(select(Course.group_id))

        db.session.execute(delete(Group))

        assert db.session.execute(select(memberships)).all() == []
        assert db.session.scalars(select(Course.group_id)).all() == [None]
        with pytest.raises(IntegrityError):
            db.session.execute(update(User).values(username="same"))
    assert all_rows(site) == before
