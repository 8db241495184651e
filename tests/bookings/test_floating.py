"""Floating bookings, on a site with one seat unless a test says otherwise."""

from datetime import datetime

import pytest

from bookables.core.spans import Span
from bookables.services.bookings import seat_reservation
from bookables.services.monitoring import seat_hours
from bookables.services.people import users
from tests.support import teaching
from tests.support.sites import MADRID, at, campus, rule


def float_request(site, number, start, end, finish_by, **more):
    return site.ask(number, start, end, finish_by=at(finish_by).isoformat(), **more)


def floating(site, number, start, end, finish_by, **more):
    return site.book(number, start, end, finish_by=at(finish_by).isoformat(), **more)


def booking(site, key):
    return site.api("root", "GET", f"/bookings/{key}")[1]


def starts(site, *keys):
    moments = (datetime.fromisoformat(booking(site, key)["start"]) for key in keys)
    return [f"{moment.astimezone(MADRID):%H:%M}" for moment in moments]


def cancel(site, key):
    assert site.api("root", "DELETE", f"/bookings/{key}")[0] == 204
    site.work()


def with_high_priority(**more):
    high = rule("high", priority=9, forbid_time=0, max_time=600, share={"users": ["u1"]})
    return campus(people=4, rules=[rule(forbid_time=0, max_time=600), high], **more)


@pytest.mark.both_databases
def test_it_lies_as_early_as_it_can_makes_way_comes_back_and_runs_whole(site):
    site.apply(campus())
    first = site.book(1, "10:00", "11:07")
    run = floating(site, 2, "10:00", "12:00", "18:00")
    assert starts(site, run) == ["11:07"]
    assert datetime.fromisoformat(booking(site, run)["finish_by"]) == at("18:00")

    second = site.book(3, "12:00", "14:00")
    assert starts(site, run, second) == ["14:00", "12:00"]
    cancel(site, first)
    assert starts(site, run) == ["10:00"]
    assert site.notices("u2", "time_fixed") == site.notices("u2", "changed") == []

    site.jump("09:00")
    assert site.notices("u2", "time_fixed") == [
        "Your floating booking now has its time: d2, Mon 1 Mar, 10:00\u201312:00."
    ]
    assert booking(site, run)["floats"] is False
    assert site.refusal(1, "10:30", "11:00")["code"] == "no_capacity"
    site.jump("10:00")
    assert site.desktop(2)["state"] == "running"
    site.jump("11:50")
    assert site.state(run) == "active"


def test_a_fixed_time_stays_fixed_when_a_seat_frees_or_the_setting_changes(site):
    site.apply(campus())
    first = site.book(1, "08:10", "09:00")
    run = floating(site, 2, "08:10", "09:10", "18:00")
    site.work()
    site.api("root", "PATCH", "/settings", protected_minutes=0)

    cancel(site, first)

    assert starts(site, run) == ["09:00"]
    assert site.refusal(3, "09:00", "10:00")["code"] == "no_capacity"


def test_it_is_not_moved_so_near_that_its_owner_gets_less_notice(site):
    site.apply(campus(rules=[rule(forbid_time=120, max_time=600)]))
    first = site.book(1, "10:00", "16:00")
    run = floating(site, 2, "08:30", "09:30", "20:00")
    assert starts(site, run) == ["16:00"]

    site.jump("09:30")
    cancel(site, first)

    assert starts(site, run) == ["11:30"]


def test_a_full_window_is_never_given_up_to_an_equal_priority(site):
    site.apply(campus(people=4))
    runs = [floating(site, n, "10:00", "10:50", "12:30") for n in (1, 2, 3)]
    assert starts(site, *runs) == ["10:00", "10:50", "11:40"]

    assert site.refusal(4, "11:00", "11:01", displace=True)["code"] == "no_capacity"
    status, refusal = float_request(site, 4, "10:00", "10:50", "12:30")

    assert (status, refusal["code"]) == (409, "no_capacity")
    assert "no room for 50 min that end by Mon 1 Mar, 12:30" in refusal["detail"]
    assert starts(site, *runs) == ["10:00", "10:50", "11:40"]


def test_one_with_time_to_spare_makes_way_for_one_without(site):
    site.apply(campus(people=4))
    tight = floating(site, 1, "10:00", "11:00", "12:00")
    loose = floating(site, 2, "10:00", "11:00", "20:00")

    site.book(3, "10:00", "11:00")
    assert starts(site, tight, loose) == ["11:00", "12:00"]
    urgent = floating(site, 4, "11:30", "12:30", "13:00")
    assert starts(site, tight, urgent, loose) == ["11:00", "12:00", "13:00"]


def test_moving_comes_before_displacing_and_both_can_be_needed(site):
    site.apply(with_high_priority())
    run = floating(site, 2, "10:00", "11:00", "15:00")
    site.book(1, "10:00", "11:00")
    assert (starts(site, run), site.state(run)) == (["11:00"], "confirmed")

    fixed = site.book(3, "12:00", "13:00")
    refusal = site.refusal(1, "11:00", "13:00")
    assert (refusal["code"], refusal["displaces"]) == ("would_displace", 1)
    assert starts(site, run) == ["11:00"]
    site.book(1, "11:00", "13:00", displace=True)

    assert (site.state(fixed), site.state(run)) == ("displaced", "confirmed")
    assert starts(site, run) == ["13:00"]


def test_a_higher_priority_displaces_it_only_from_a_full_window_and_it_comes_back(site):
    site.apply(with_high_priority())
    later = site.book(3, "11:00", "14:00")
    run = floating(site, 2, "10:00", "11:00", "14:00")

    site.book(1, "10:00", "11:00", displace=True)
    assert site.state(run) == "displaced"
    site.jump("10:30")
    site.change(3, later, end="12:30")
    site.work()

    assert (site.state(run), starts(site, run)) == ("confirmed", ["12:30"])


def test_a_floating_request_of_high_priority_waits_its_turn_before_it_displaces(site):
    site.apply(with_high_priority())
    fixed = site.book(2, "10:00", "12:00")
    assert starts(site, floating(site, 1, "10:00", "11:00", "13:00")) == ["12:00"]

    assert float_request(site, 1, "10:00", "11:00", "12:00")[1]["code"] == "would_displace"
    assert starts(site, floating(site, 1, "10:00", "11:00", "12:00", displace=True)) == ["10:00"]
    assert site.state(fixed) == "displaced"


def test_max_items_and_the_desktops_own_bookings_hold_wherever_it_lies(site):
    site.apply(campus(cards=3, rules=[rule(forbid_time=0, max_time=600, max_items=1)]))
    site.book(1, "10:00", "11:00")
    run = floating(site, 2, "10:00", "11:00", "13:00")
    assert starts(site, run) == ["11:00"]

    site.book(2, "11:00", "12:00")
    assert starts(site, run) == ["12:00"]
    assert site.refusal(3, "12:00", "13:00")["code"] == "max_items"
    assert float_request(site, 3, "10:00", "11:00", "13:00")[1]["code"] == "max_items"
    assert float_request(site, 3, "10:00", "20:01", "23:00")[1]["code"] == "max_time"


def test_it_is_not_pushed_into_a_week_whose_hours_are_spent_or_beyond_the_days_ahead(site):
    limits = {"forbid_time": 0, "max_time": 600, "weekly_hours": 2, "days_ahead": 9}
    site.apply(campus(rules=[rule(**limits)]))
    site.book(2, "2027-03-09 10:00", "2027-03-09 12:00")
    floating(site, 2, "2027-03-07 23:00", "2027-03-08 00:00", "2027-03-08 06:00")
    assert site.refusal(1, "2027-03-07 23:00", "2027-03-08 00:00")["code"] == "no_capacity"

    floating(site, 3, "2027-03-10 07:00", "2027-03-10 08:00", "2027-03-10 20:00")
    assert site.refusal(1, "2027-03-10 07:00", "2027-03-10 09:00")["code"] == "no_capacity"


def test_start_now_an_extension_and_a_class_all_push_it_aside(site):
    site.apply(
        campus(
            users=[
                *campus()["users"],
                {"username": "t1", "role": "teacher"},
                *teaching.students(1, 1),
            ]
        )
    )
    run = floating(site, 2, "09:30", "10:30", "20:00")

    assert site.api("u1", "POST", "/desktops/d1/start", minutes=120)[0] == 202
    site.jump("08:10")
    assert starts(site, run) == ["10:00"]
    assert site.change(1, run + 1, end="11:00")[0] == 200
    assert starts(site, run) == ["11:00"]
    today = {"weekdays": ["mon"], "first_day": "2027-03-01", "last_day": "2027-03-01"}
    teaching.book_class(site, profile="A40-48Q", start="11:00", end="13:00", head_start=0, **today)
    assert starts(site, run) == ["13:00"]


def test_it_floats_away_from_a_lost_card_and_makes_way_for_those_who_cannot(site):
    site.apply(campus(cards=2))
    run = floating(site, 1, "10:00", "11:00", "15:00")
    fixed = site.book(2, "10:00", "11:00")

    for loser in (fixed, run):
        (card,) = booking(site, loser)["card_ids"]
        assert site.api("root", "POST", f"/cards/{card}/fault")[0] == 200
        assert [site.state(run), site.state(fixed)] == ["confirmed"] * 2
        assert starts(site, fixed, run) == ["10:00", "11:00"]
        site.api("root", "POST", f"/cards/{card}/restore")
        site.work()
        assert starts(site, run) == ["10:00"]


def test_it_can_wait_for_any_time_in_its_window_and_only_a_whole_one(site):
    site.apply(campus())
    blocker = site.book(1, "10:00", "14:00")
    waiting, hopeless = (floating(site, n, "10:00", "11:00", "14:00", wait=True) for n in (2, 3))
    site.jump("11:30")
    assert site.state(waiting) == "waiting"

    site.change(1, blocker, end="12:30")
    assert (site.state(waiting), starts(site, waiting)) == ("confirmed", ["12:30"])
    assert "12:30\u201313:30. That may change" in site.notices("u2", "promoted")[0]
    for moment in ("12:29", "12:30", "13:30", "13:35", "14:00"):
        site.jump(moment)
    assert site.state(hopeless) == "missed"


def test_a_waiting_booking_gets_the_seat_once_a_floating_one_can_make_way(site):
    site.apply(campus())
    later = site.book(1, "11:00", "12:00")
    run = floating(site, 2, "10:00", "11:00", "12:00")
    waiting = site.book(3, "10:00", "11:00", wait=True)

    cancel(site, later)

    assert (site.state(waiting), starts(site, run)) == ("confirmed", ["11:00"])


def test_its_owner_can_fix_it_lengthen_it_or_give_it_a_deadline(site):
    site.apply(campus())
    site.book(1, "11:00", "12:00")
    run = site.book(2, "14:00", "15:00")

    assert site.change(2, run, start="10:30", end="11:30", finish_by="16:00")[1]["floats"]
    assert starts(site, run) == ["12:00"]
    assert site.change(2, run, end="13:30")[1]["floats"]
    assert site.change(2, run, finish_by="13:00")[0] == 409
    assert site.change(2, run, finish_by="13:30")[0] == 200
    assert site.refusal(3, "12:00", "12:30")["code"] == "no_capacity"
    fixed = site.change(2, run, start="15:00", end="16:00")[1]
    assert (fixed["floats"], fixed["finish_by"]) == (False, None)
    site.work()
    assert starts(site, run) == ["15:00"]


@pytest.mark.parametrize(
    ("start", "finish_by", "status"),
    [("10:00", "10:59", 422), ("10:00", "2027-04-02 10:00", 422), ("07:00", "20:00", 409)],
)
def test_a_window_that_makes_no_sense_is_refused(site, start, finish_by, status):
    site.apply(campus())

    assert float_request(site, 1, start, "11:00", finish_by)[0] == status


def test_a_plan_is_not_carried_out_on_a_booking_whose_time_was_fixed_meanwhile(site, monkeypatch):
    site.apply(campus())
    run = floating(site, 2, "10:00", "11:00", "20:00")
    search = seat_reservation.arrange_or_refuse

    def search_until_it_is_too_late(*arguments, **options):
        found = search(*arguments, **options)
        site.set_clock("09:01")
        return found

    monkeypatch.setattr(seat_reservation, "arrange_or_refuse", search_until_it_is_too_late)

    assert site.refusal(1, "10:00", "11:00")["code"] == "no_capacity"
    assert starts(site, run) == ["10:00"]


def test_the_demand_export_has_the_window_that_was_asked_for(site):
    site.apply(campus())
    site.book(1, "10:00", "11:00")
    assert "finish_by" not in site.pages("root").get("/admin/demand.csv").text
    floating(site, 2, "10:00", "11:00", "12:00")
    float_request(site, 3, "10:00", "11:00", "11:30")

    lines = site.pages("root").get("/admin/demand.csv?from=2027-03-01&to=2027-03-02").text.split()

    asked = "A40-48Q,1,2027-03-01T09:00:00+00:00,2027-03-01T10:00:00+00:00"
    assert sorted(lines) == [
        f"booked-1,{asked},",
        f"booked-2,{asked},2027-03-01T11:00:00+00:00",
        "id,profile,seats,start,end,finish_by",
        f"refused-1,{asked},2027-03-01T10:30:00+00:00",
    ]


def test_a_refused_time_that_then_floats_is_not_counted_as_refused(site):
    site.apply(campus())
    site.book(1, "10:00", "11:00")
    site.refusal(2, "10:00", "11:00")

    def refused_hours():
        with site.app.app_context():
            morning = Span(at("09:00"), at("12:00"))
            rows = seat_hours.report(users.get_user("root"), morning, seat_hours.Grouping.PROFILE)
        return sum(row.refused for row in rows)

    assert refused_hours() == 1
    floating(site, 2, "10:00", "11:00", "12:00")
    assert refused_hours() == 0
