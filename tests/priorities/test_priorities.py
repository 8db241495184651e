"""Limits on each person, computed priorities, and who gains from a change."""

import pytest

from tests.support.sites import at, campus, rule

pytestmark = pytest.mark.both_databases(long=True)


def limited(**limits):
    return campus(profile="A40-4Q", rules=[rule(forbid_time=0, max_time=600, **limits)])


def test_hours_count_toward_the_week_in_which_they_fall(site):
    site.apply(limited(weekly_hours=10))
    site.book(1, "10:00", "18:00")

    refusal = site.refusal(1, "2027-03-07 21:30", "2027-03-08 02:00")
    assert (refusal["code"], "2 h left" in refusal["detail"]) == ("quota", True)
    site.book(1, "2027-03-07 22:00", "2027-03-08 02:00")

    def left():
        return site.api("u1", "GET", "/me/limits")[1]["items"][0]["allowances"][0]["left"]

    assert left() == 0
    site.set_clock("2027-03-08 00:00")
    assert left() == 8
    assert "8 left of 10" in site.pages("u1").get("/account/limits").text


def test_ending_early_gives_the_unused_hours_back(site):
    site.apply(limited(weekly_hours=2))
    booking = site.book(1, "10:00", "12:00")
    site.jump("10:00")
    site.set_clock("10:30")
    site.api("u1", "DELETE", f"/bookings/{booking}")
    site.work()

    assert site.refusal(1, "14:00", "15:31")["code"] == "quota"
    assert site.ask(1, "14:00", "15:29")[0] == 201


def test_upcoming_bookings_gpus_at_once_and_days_ahead(site):
    site.apply(limited(max_upcoming=2, max_gpus=1, days_ahead=7))
    site.apply({"desktops": [{"name": "second", "owner": "u1", "profile": "A40-4Q"}]})
    first = site.book(1, "10:00", "11:00")
    times = {"start": at("10:30").isoformat(), "end": at("11:30").isoformat()}

    assert (
        "hold at once"
        in site.api("u1", "POST", "/bookings", desktop="second", **times)[1]["detail"]
    )
    assert "7 days ahead" in site.refusal(1, "2027-03-08 09:00", "2027-03-08 10:00")["detail"]
    site.book(1, "2027-03-08 07:00", "2027-03-08 10:00")
    assert "upcoming bookings to 2" in site.refusal(1, "12:00", "13:00")["detail"]
    assert site.change(1, first, start="12:00", end="13:00")[0] == 200


def test_an_exception_ends_with_its_share(site):
    site.apply(limited())
    share = {"users": ["u1"], "expires": {"user:u1": at("12:00").isoformat()}}
    site.api("root", "POST", "/rules", name="deadline", forbid_time=0, max_time=900, share=share)

    assert site.ask(1, "2027-03-02 06:00", "2027-03-02 20:00")[0] == 201
    site.set_clock("12:00")
    assert site.refusal(1, "2027-03-03 06:00", "2027-03-03 20:00")["code"] == "max_time"


def test_computed_priorities_name_the_share_and_the_losers(site):
    site.apply(campus(rules=[rule(share={"users": ["u1", "u2"]})]))
    site.apply(
        {
            "users": [{"username": "u1", "groups": ["cad"]}],
            "rules": [
                rule("wide", priority=50, share={"users": ["u2"], "categories": ["x"]}),
                rule("cad", priority=50, share={"groups": ["cad"]}),
                rule("own", priority=50, share={"users": ["u1"]}),
            ],
        }
    )

    rows = {r["username"]: r for r in site.api("root", "GET", "/priorities")[1]["items"]}

    assert (rows["u1"]["applies"]["name"], rows["u1"]["share"]) == ("own", "User u1")
    assert rows["u1"]["lost"] == ["cad (same priority, wider share)", "default (priority 1)"]
    assert (rows["u2"]["applies"]["name"], rows["u3"]["applies"]) == ("wide", None)


def test_a_dry_run_shows_who_gains_and_loses_and_saves_nothing(site):
    site.apply(campus())
    change = {"max_time": 60, "priority": 2, "share": {"users": ["u1", "u2"]}}

    shifts = site.api("root", "PATCH", "/rules/1?dry_run=true", **change)[1]["shifts"]

    assert [(s["usernames"], s["gains"], s["losses"]) for s in shifts] == [
        (["u1", "u2"], ["priority 1 → 2"], ["max time 600 → 60"]),
        (["u3"], [], ["can no longer book"]),
    ]
    assert site.ask(3, "10:00", "14:00")[0] == 201


def test_items_in_use_now_and_on_each_coming_day(site):
    site.apply(limited())
    site.book(1, "08:00", "09:00")
    site.book(1, "2027-03-03 10:00", "2027-03-03 11:00")
    site.book(2, "2027-03-03 10:30", "2027-03-03 12:00")

    body = site.api("root", "GET", "/rules/1")[1]

    assert (body["items_now"], body["items_by_day"]) == (1, [1, 0, 2, 0, 0, 0, 0])
