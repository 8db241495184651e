"""A seat that nobody claims goes to the waiting list."""

import pytest
from sqlalchemy import select, update

from bookables.db import db, writing
from bookables.models.bookings import GpuSession
from bookables.models.desktops import Desktop
from bookables.models.notices_and_events import Notice
from bookables.services.bookings import check_ins
from bookables.services.desktops import visitors
from bookables.services.people import users
from tests.support.sites import campus, rule
from tests.support.teaching import LIMITS, book_class, school, states

pytestmark = pytest.mark.both_databases(long=True)


def strict(**more):
    return campus(rules=[rule(no_show_minutes=15, **LIMITS)], **more)


def test_an_unclaimed_seat_passes_on_and_each_person_gets_one_message(site):
    site.apply(strict())
    absent, waiting = site.book(1, "16:00", "18:00"), site.book(2, "16:00", "18:00", wait=True)
    site.jump("16:00")
    site.jump("16:14:50")
    assert (site.state(absent), site.state(waiting)) == ("active", "waiting")
    assert "by 16:15, or the seat goes" in site.pages("u1").get("/").text
    before = max(site.rows(select(Notice.id)), default=0)

    site.set_clock("16:15")
    with site.app.app_context():
        check_ins.release_no_shows()
        check_ins.release_no_shows()
    site.work()
    assert (site.state(absent), site.state(waiting)) == ("finished", "active")
    assert site.desktop(2)["state"] == "running"
    # The next owner's allowance runs from when the seat became theirs.
    site.jump("16:29")
    assert site.state(waiting) == "active"
    told = site.rows(select(Notice.kind).where(Notice.id > before).order_by(Notice.user_id))
    assert told == ["ended", "promoted"]
    assert "not claimed within 15 minutes" in site.notices("u1", "ended")[0]


@pytest.mark.sqlite_only
def test_each_way_of_turning_up_claims_a_seat_and_a_failed_start_keeps_it(site):
    site.apply(strict(profile="A40-4Q", people=7))
    made = [site.book(number, "16:00", "18:00") for number in range(1, 8)]
    assert site.api("u1", "POST", "/bookings/1/check-in")[0] == 409
    site.work()
    site.controls().fail_start(site.desktop(4)["uuid"], times=100)
    site.jump("16:00")
    assert site.api("u1", "POST", "/bookings/1/check-in")[0] == 200
    with site.app.app_context(), writing():
        visitors.record_visitor("own", users.get_user("u2"), 2)
        visitors.record_visitor("another's", users.get_user("root"), 6)
        db.session.execute(update(GpuSession).filter_by(booking_id=3).values(last_busy_at=site.now))
        db.session.execute(update(Desktop).filter_by(name="d5").values(address="192.0.2.5"))
    bearer = {"Authorization": f"Bearer {site.token('u5')}"}
    assert "192.0.2.5" in site.visitor().get("/api/v1/desktops/d5/desktop.rdp", headers=bearer).text
    site.jump("16:15")
    assert [site.state(booking) for booking in made] == [*["active"] * 5, *["finished"] * 2]


def test_a_classs_allowance_runs_from_the_bell(site):
    site.apply(school(2, teaching={"no_show_minutes": 10}))
    book_class(site, head_start=15, last_day="2027-03-02")
    for moment in ("08:45", "08:46", "09:09"):
        site.jump(f"2027-03-02 {moment}")
    assert site.api("s01", "POST", "/bookings/1/check-in")[0] == 200
    assert states(site) == ["running", "running"]
    site.jump("2027-03-02 09:10")
    assert states(site) == ["running", "no_show"]
