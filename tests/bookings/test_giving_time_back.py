"""Giving time back is always allowed, for a booking, a series and a class."""

from datetime import date

import pytest
from sqlalchemy import select

from bookables.db import db, writing
from bookables.models.bookings import Booking
from bookables.models.closed_days import ClosedDay
from tests.support.sites import at, campus, rule
from tests.support.teaching import ask_for_class, school, tuesdays

STRICT = {"forbid_time": 5000, "max_time": 15, "max_items": 1}


def booked_times(site):
    return {(b.starts_at, b.ends_at) for b in site.rows(select(Booking))}


@pytest.mark.parametrize("times", [{"start": "10:30"}, {"start": "10:15", "end": "11:45"}])
def test_a_booking_can_start_later_under_a_rule_that_is_now_stricter(site, times):
    site.apply(campus())
    booking = site.book(1, "10:00", "12:00")
    site.apply({"rules": [rule(**STRICT)]})

    assert site.change(1, booking, start="10:30", end="12:01")[1]["code"] == "forbid_time"
    assert site.change(1, booking, **times)[0] == 200

    site.jump("10:00")
    assert site.state(booking) == "confirmed"
    site.jump(times["start"])
    assert site.state(booking) == "active"


def test_the_time_that_a_later_start_frees_goes_to_the_waiting_list(site):
    site.apply(campus(rules=[rule(forbid_time=60, max_time=600)]))
    booking = site.book(1, "10:00", "12:00")
    waiting = site.ask(2, "10:00", "10:30", wait=True)[1]["id"]
    site.set_clock("09:45")

    assert site.change(1, booking, start="10:30")[0] == 200
    assert site.state(waiting) == "confirmed"


def test_a_series_gives_time_back_even_on_a_day_that_has_been_closed(site):
    site.apply(campus())
    assert site.api("u1", "POST", "/desktops/d1/series", **tuesdays("2027-03-02"))[0] == 201
    site.apply({"rules": [rule(**STRICT)]})
    with site.app.app_context(), writing():
        db.session.add(ClosedDay(day=date(2027, 3, 2), name="A holiday"))

    assert site.api("u1", "PATCH", "/dates/1", start="09:30", end="11:01")[0] == 409
    assert site.api("u1", "PATCH", "/dates/1", start="09:30", end="11:00")[0] == 200
    assert booked_times(site) == {(at("2027-03-02 09:30"), at("2027-03-02 11:00"))}


def test_a_class_ends_earlier_and_its_displaced_seat_stays_displaced(site):
    document = school(4)
    urgent = rule("urgent", priority=900, forbid_time=0, max_time=600, share={"users": ["u1"]})
    site.apply(document | {"rules": [*document["rules"], urgent]})
    assert ask_for_class(site, last_day="2027-03-02", head_start=0)[0] == 201
    site.book(1, "2027-03-02 09:00", "2027-03-02 10:00", displace=True)
    site.apply({"rules": [rule("teaching", **STRICT)]})
    change = {"start": "09:00", "end": "10:00", "head_start": 0}

    preview = site.api("t1", "PATCH", "/dates/1?dry_run=true", **change)[1]
    assert [one["fit"] for one in preview["dates"]] == ["fits"]
    assert site.api("t1", "PATCH", "/dates/1", **change)[0] == 200

    assert booked_times(site) == {(at("2027-03-02 09:00"), at("2027-03-02 10:00"))}
    assert sorted(site.rows(select(Booking.state))) == ["confirmed"] * 4 + ["displaced"]
