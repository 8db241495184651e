"""A row on which background work fails is set aside and reported, and holds up no other."""

import pytest
from sqlalchemy import select

from bookables.db import db
from bookables.models.courses import Meeting, Series
from bookables.models.set_aside import SetAsideRow
from bookables.models.site import Site
from bookables.services.admin import doctor
from bookables.services.bookings import transitions
from bookables.services.capacity.usable_cards import UsableCards
from bookables.services.classes import readiness
from bookables.services.scheduler import dispatch
from tests.support import bad_rows
from tests.support.sites import campus, rule
from tests.support.teaching import LIMITS, book_class, dates, school

pytestmark = pytest.mark.both_databases(long=True)


@pytest.fixture
def site(site):
    site.may_set_rows_aside = True
    return site


def set_aside(site):
    return {(row.duty, row.row_id) for row in site.rows(select(SetAsideRow))}


def fail_after(monkeypatch, owner, name, is_bad):
    """Makes a function do its work and then raise, for the arguments that `is_bad` picks."""
    function = getattr(owner, name)

    def faulty(*arguments, **options):
        result = function(*arguments, **options)
        if is_bad(*arguments):
            db.session.flush()
            raise RuntimeError("a <fault>")
        return result

    monkeypatch.setattr(owner, name, faulty)


def test_an_unreadable_booking_is_reported_once_and_is_tried_again_until_it_is_mended(site):
    site.apply(campus(profile="A40-4Q", people=4))
    bad, worse, missed = (site.book(number, "09:00", "10:00") for number in (1, 2, 3))
    starting = site.book(4, "10:00", "11:00")
    site.work()
    for booking in (bad, worse):
        bad_rows.make_unreadable(site, booking)

    site.set_clock("10:00")
    with site.app.app_context():
        dispatch.mark_missed()
    assert set_aside(site) == {("mark_missed", bad), ("mark_missed", worse)}
    (notice,) = site.notices("root", "failure")
    assert f"“Marking bookings as missed” failed for booking {bad}" in notice
    site.work()
    assert (site.state(missed), site.state(starting)) == ("missed", "active")

    site.run_until("10:01:30", step=15)
    assert sum("Marking bookings" in text for text in site.notices("root", "failure")) == 1
    assert "run_tasks" not in dict(set_aside(site))
    page = site.pages("root").get("/admin/scheduler?tab=past&kind=inspect").text
    assert "Marking bookings as missed" in page and "LookupError" in page
    listed = site.api("root", "GET", "/set-aside")[1]["items"]
    assert ("mark_missed", "booking", bad) in [(e["duty"], e["row"], e["row_id"]) for e in listed]
    with site.app.app_context():
        _, findings = next(doctor.examine())
    assert any(finding.fix and f"booking {bad}" in finding.text for finding in findings)

    for booking in (bad, worse):
        bad_rows.make_readable(site, booking)
    site.jump("10:03")
    assert (site.state(bad), site.state(worse)) == ("missed", "missed")
    site.jump("10:15")
    assert site.api("root", "GET", "/set-aside")[1]["items"] == []


def test_a_time_zone_that_this_server_lacks_gives_way_to_the_sites(site):
    site.apply(school())
    book_class(site)
    booking = site.book(1, "09:00", "10:00")
    bad_rows.give_unknown_zone(site, "u1")
    bad_rows.change(site, Series, timezone="Mars/Olympus_Mons")

    site.jump("10:00")

    assert (site.state(booking), set_aside(site)) == ("missed", set())
    assert "09:00–10:00" in site.pages("u1").get("/inbox").text
    assert "09:00–11:00" in site.pages("t1").get("/classes/1").text
    with site.app.app_context():
        _, findings = next(doctor.examine())
    assert any(finding.fix and "Mars/Olympus_Mons" in finding.text for finding in findings)
    bad_rows.change(site, Site, timezone="../no zone")
    assert "08:00–09:00" in site.pages("u1").get("/inbox").text


@pytest.mark.parametrize(
    ("owner", "name", "is_bad"),
    [
        (transitions, "confirm", lambda booking, _: booking.desktop.name == "d2"),
        (UsableCards, "demand_of", lambda _, desktop, *rest: desktop.name == "d2"),
    ],
    ids=["when it is confirmed", "when it is considered"],
)
def test_a_bad_waiting_booking_fails_neither_a_cancellation_nor_the_next_in_line(
    site, monkeypatch, owner, name, is_bad
):
    site.apply(campus())
    first = site.book(1, "10:00", "11:00")
    bad, good = (site.book(number, "10:00", "11:00", wait=True) for number in (2, 3))
    fail_after(monkeypatch, owner, name, is_bad)

    assert site.api("u1", "DELETE", f"/bookings/{first}")[0] < 300

    monkeypatch.undo()
    assert [site.state(each) for each in (first, bad, good)] == [
        "cancelled",
        "waiting",
        "confirmed",
    ]
    assert set_aside(site) == {("serve_waiting_list", bad)}
    page = site.pages("root").get("/admin/scheduler").text
    assert "a &lt;fault&gt;" in page


def test_an_unreadable_waiting_booking_keeps_no_other_from_being_seated_or_dropped(site):
    site.apply(campus(people=4))
    first = site.book(1, "10:00", "11:00")
    bad, seated, dropped = (site.book(n, "10:00", "11:00", wait=True) for n in (2, 3, 4))
    bad_rows.make_unreadable(site, bad)

    assert site.api("u1", "DELETE", f"/bookings/{first}")[0] < 300
    assert site.state(seated) == "confirmed"
    site.jump("11:00")

    assert (site.state(dropped), set_aside(site)) == ("missed", {("serve_waiting_list", bad)})


def test_a_bad_no_show_keeps_no_other_seat_from_being_released(site, monkeypatch):
    site.apply(campus(profile="A40-4Q", rules=[rule(no_show_minutes=15, **LIMITS)]))
    bad, good = (site.book(number, "10:00", "11:00") for number in (1, 2))
    site.jump("10:00")
    fail_after(monkeypatch, transitions, "end", lambda _, booking, *rest: booking.id == bad)

    site.jump("10:15")

    assert (site.state(bad), site.state(good)) == ("active", "finished")
    assert (site.notices("u1", "ended"), set_aside(site)) == ([], {("release_no_shows", bad)})


def test_a_bad_class_date_keeps_no_other_from_being_checked(site, monkeypatch):
    site.apply(school())
    book_class(
        site, weekdays=["mon", "tue"], first_day="2027-03-01", last_day="2027-03-02", head_start=10
    )
    bad, good = (date["id"] for date in dates(site))
    fail_after(monkeypatch, readiness, "_schedule_checks", lambda meeting: meeting.id == bad)

    site.set_clock("08:55")
    with site.app.app_context():
        readiness.run_due_checks()

    checked = site.rows(select(Meeting.id).where(Meeting.checked_at.is_not(None)))
    assert (checked, set_aside(site)) == ([good], {("check_classes", bad)})
