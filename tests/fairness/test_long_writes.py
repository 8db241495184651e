"""Long writes are saved in parts, and give the same result as one transaction."""

import pytest
from sqlalchemy import select

from bookables import db
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.services.admin.sitefile import apply
from bookables.services.admin.sitefile.schema import BadSiteFile
from bookables.services.changes import roster
from bookables.services.people import users
from bookables.services.people.roster_import import Options
from bookables.services.people.users import UserDraft
from tests.support.filled import all_rows
from tests.support.locks import counting
from tests.support.sites import campus
from tests.support.teaching import book_class, school


@pytest.fixture(autouse=True)
def everything_is_long(monkeypatch):
    """Ends a part at every chance, so that a few rows are enough."""
    for name in ("FIRST_PART_SECONDS", "LATER_PART_SECONDS", "PAUSE_SECONDS"):
        monkeypatch.setattr(db, name, 0)
    monkeypatch.setattr(roster, "ROWS_AT_ONCE", 2)


@pytest.fixture
def large_file(site, monkeypatch):
    """Returns a file that counts as large, for a site that has u1, u2 and u3."""
    site.apply(campus())
    monkeypatch.setattr(apply, "MOST_IN_ONE_TRANSACTION", 3)
    return campus(people=7)


@pytest.mark.both_databases
def test_a_large_site_file_is_saved_in_parts_and_reported_in_order(site, large_file):
    with counting(site) as counts:
        report = site.apply(large_file)

    names = [f"{kind}{n}" for kind in ("user u", "desktop d") for n in range(4, 8)]
    assert (report.changed, report.unchanged) == (names, 9)
    assert counts.locks > len(names)
    assert len(site.rows(select(Desktop.id))) == 7


def test_a_large_site_file_with_an_error_saves_nothing_and_takes_no_lock(site, large_file):
    large_file["desktops"][-1]["owner"] = "nobody"
    before = all_rows(site)

    with counting(site) as counts, pytest.raises(BadSiteFile, match="Nothing was changed"):
        site.apply(large_file)

    assert (all_rows(site), counts.locks) == (before, 0)


def test_a_large_site_file_that_changes_little_is_one_transaction(site, large_file):
    with counting(site) as counts:
        report = site.apply(campus(people=4))

    assert (report.changed, counts.locks) == (["user u4", "desktop d4"], 1)


def test_what_can_cost_a_booking_is_still_one_change(site, large_file):
    def shared_with(group):
        return {"resources": [{"profile": "A40-48Q", "share": {"groups": [group]}}]}

    members = [{"username": name, "groups": ["old"]} for name in ("u1", "u2")]
    site.apply({"users": members} | shared_with("old"))
    kept, lost = site.book(1, "10:00", "11:00"), site.book(2, "12:00", "13:00")
    large_file["users"][1]["groups"] = ["new"]

    report = site.apply(large_file | shared_with("new"))

    assert (site.state(kept), site.state(lost)) == ("confirmed", "cancelled")
    assert [effect.booking_id for effect in report.change.effects] == [lost]


def test_an_entry_that_turns_bad_between_parts_is_reported_as_partly_saved(
    site, large_file, monkeypatch
):
    let_others_write = apply.let_others_write

    def rename_a_new_user():
        paused = let_others_write()
        if user := users.find_user("u6"):
            user.username = "renamed"
        return paused

    monkeypatch.setattr(apply, "let_others_write", rename_a_new_user)

    with pytest.raises(BadSiteFile, match=r"(?s)No user 'u6'.*only some of it is saved"):
        site.apply(large_file)


@pytest.mark.both_databases
def test_a_roster_is_saved_in_batches_with_the_outcome_of_its_preview(site):
    site.apply(campus())
    site.book(1, "10:00", "11:00")
    names = ["a", "u1", "b", "a", "c", "u2", "not valid", "d", "e"]
    data = "username,groups\n" + "".join(f"{name},CAD\n" for name in names)

    with site.app.app_context():
        preview, _ = roster.import_roster(None, data.encode(), Options(), dry_run=True)
        with counting(site) as counts:
            report, _ = roster.import_roster(None, data.encode(), Options())

    assert report == preview and report.counts["new"] == 5 and counts.locks > 3
    members = site.rows(select(User.username).where(User.groups.any()))
    assert sorted(members) == ["a", "b", "c", "d", "e", "u1", "u2"]


def test_cancelling_a_whole_class_lets_others_write_between_its_dates(site):
    site.apply(school())
    book_class(site, last_day="2027-03-30")
    dates = len(set(site.rows(select(Booking.meeting_id))))
    site.token("root")

    with counting(site) as counts:
        assert site.api("root", "DELETE", "/dates/1?scope=all")[0] == 204

    assert counts.locks > dates > 3
    assert set(site.rows(select(Booking.state))) == {"cancelled"}


def test_deleting_a_desktop_lets_others_write_between_its_bookings(site):
    site.apply(campus())
    bookings = [site.book(1, f"{hour}:00", f"{hour}:30") for hour in ("08", "10", "11")]
    site.work()

    with counting(site) as counts:
        assert site.api("u1", "DELETE", "/desktops/d1")[0] < 300

    site.run_until("08:03")
    assert counts.locks > len(bookings)
    assert [site.state(key) for key in bookings] == ["finished", "cancelled", "cancelled"]


def test_a_block_that_is_not_in_parts_stays_all_or_nothing(site):
    with site.app.app_context(), pytest.raises(ZeroDivisionError), db.writing():
        with db.writing(in_parts=True):
            users.save_user(None, UserDraft("early"))
            db.let_others_write()
        raise ZeroDivisionError

    assert site.rows(select(User.id)) == []
