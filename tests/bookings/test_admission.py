"""What is accepted and what is refused, asked through the API."""

from datetime import datetime
from itertools import pairwise

import pytest

from tests.support.sites import at, campus, rule

pytestmark = pytest.mark.both_databases


def test_one_held_seat_admits_only_a_span_that_does_not_overlap(site):
    site.apply(campus())
    site.book(1, "10:00", "12:00")

    overlapping = [("09:00", "10:30"), ("11:30", "13:00"), ("10:30", "11:00"), ("09:00", "13:00")]
    assert [site.refusal(2, *span)["code"] for span in overlapping] == ["no_capacity"] * 4
    assert site.ask(2, "12:00", "13:00")[0] == 201


def test_the_server_checks_forbid_time_max_time_and_the_dates(site):
    site.apply(campus(rules=[rule(forbid_time=30, max_time=20)]))
    site.set_clock("17:00:20")

    past, soon = site.refusal(1, "09:30", "09:45"), site.refusal(1, "17:29", "17:45")
    long = site.refusal(1, "17:30", "17:51")
    backwards = site.ask(1, "19:00", "18:00")
    unreadable = site.api("u1", "POST", "/bookings", desktop="d1", start="noon", end="later")

    assert (past["code"], soon["code"], long["code"]) == ("forbid_time", "forbid_time", "max_time")
    assert "in the past" in past["detail"]
    assert "forbid time of 30 minutes" in soon["detail"]
    assert "nearest time that works is Mon 1 Mar, 17:35–17:51" in soon["detail"]
    assert "max time of 20 minutes" in long["detail"]
    assert "17:35–17:55" in long["detail"]
    assert (backwards[0], backwards[1]["code"]) == (422, "invalid")
    assert "after the start" in backwards[1]["detail"]
    assert (unreadable[0], list(unreadable[1]["fields"])) == (422, ["start", "end"])
    assert site.api("u1", "GET", "/bookings")[1]["items"] == []
    assert site.ask(1, "17:30", "17:50")[0] == 201


def test_max_time_counts_elapsed_minutes_when_the_clocks_change(site):
    site.apply(campus(rules=[rule(forbid_time=0, max_time=120)]))

    assert site.ask(1, "2027-03-28 01:00", "2027-03-28 04:00")[0] == 201
    assert "would last 240" in site.refusal(1, "2027-10-31 01:00", "2027-10-31 04:00")["detail"]


def test_max_items_is_for_all_of_a_rules_people_and_does_not_fall_through(site):
    limited = rule("few", priority=5, forbid_time=0, max_items=2, share={"roles": ["user"]})
    site.apply(campus(profile="A40-4Q", rules=[rule(forbid_time=0), limited]))
    site.book(1, "10:00", "11:00")
    site.book(2, "10:30", "12:00")

    refusal = site.refusal(3, "10:45", "11:15")

    assert refusal["code"] == "max_items"
    assert datetime.fromisoformat(refusal["nearest"]["start"]) == at("11:00")
    assert site.ask(3, "11:00", "11:30")[0] == 201


def test_the_first_refusal_that_applies_is_given(site):
    site.apply(campus(rules=[rule(forbid_time=60, max_time=120, max_items=1)]))
    site.book(1, "09:30", "11:00")

    asked = [(1, "08:30", "12:00"), (1, "09:30", "12:00"), (1, "10:00", "11:00")]
    codes = [site.refusal(*ask)["code"] for ask in (*asked, (2, "10:00", "11:00"))]

    assert codes == ["forbid_time", "max_time", "desktop_busy", "max_items"]


def test_without_a_rule_or_the_resource_nobody_books(site):
    site.apply(campus(rules=[rule(forbid_time=0, share={"users": ["u1", "u2"]})]))
    site.apply({"resources": [{"profile": "A40-48Q", "share": {"users": ["u1", "u3"]}}]})

    assert "not shared with you" in site.refusal(2, "10:00", "11:00")["detail"]
    assert "No priority rule applies" in site.refusal(3, "10:00", "11:00")["detail"]
    assert site.ask(1, "10:00", "11:00")[0] == 201


def test_a_card_carries_one_profile_at_a_time(site):
    site.apply(campus(profile="A40-4Q", also=["A40-48Q"]))
    site.apply({"desktops": [{"name": "d3", "owner": "u3", "profile": "A40-48Q"}]})
    site.book(1, "10:00", "11:00")

    assert site.refusal(3, "10:30", "11:30")["code"] == "no_capacity"
    site.book(3, "11:00", "12:00")
    assert site.refusal(2, "10:30", "11:30")["code"] == "no_capacity"


def test_guest_memory_is_booked_too(site):
    document = campus(profile="A40-4Q")
    # 90% of 100 GiB, less 2 for the host and 48 for the card, leaves 40.
    document["nodes"][0]["memory_gib"] = 100
    for desktop in document["desktops"]:
        desktop["memory_mib"] = 20 * 1024
    site.apply(document)
    site.book(1, "10:00", "11:00")
    site.book(2, "10:00", "11:00")

    assert "memory" in site.refusal(3, "10:00", "11:00")["detail"]


def test_someone_elses_device_takes_a_seat(site):
    site.apply(campus(profile="A40-24Q"))
    site.controls().add_foreign_device(site.cards()[0].uid, "A40-24Q")
    site.jump("08:01")
    site.book(1, "10:00", "11:00")

    assert site.refusal(2, "10:00", "11:00")["code"] == "no_capacity"


def test_start_now_skips_the_forbid_time_and_nothing_else(site):
    site.apply(campus(rules=[rule(forbid_time=180, max_time=120, cooldown=30)]))

    def start(number, minutes):
        status, body = site.api(f"u{number}", "POST", f"/desktops/d{number}/start", minutes=minutes)
        return body.get("code", status)

    assert [start(1, 121), start(1, 0), start(1, 5)] == ["max_time", "invalid", 202]
    assert [start(1, 5), start(2, 5)] == ["desktop_busy", "no_capacity"]
    site.work()
    site.jump("08:10")
    assert start(1, 5) == "quota"
    site.apply({"rules": [rule(start_now=False)]})
    assert start(2, 5) == "forbid_time"


def test_moving_checks_the_forbid_time_and_extending_does_not(site):
    site.apply(campus(rules=[rule(forbid_time=60, max_time=120)]))
    booking = site.book(1, "10:00", "11:00")
    site.book(2, "11:40", "12:00")
    site.set_clock("09:30")

    assert site.change(1, booking, start="10:15", end="11:15")[1]["code"] == "forbid_time"
    assert site.change(1, booking, end="12:01")[1]["code"] == "max_time"
    blocked = site.change(1, booking, end="12:00")[1]
    assert (blocked["code"], blocked["nearest"]["end"]) == ("no_capacity", at("11:40").isoformat())
    assert site.change(1, booking, end="11:40")[0] == 200
    assert site.change(1, booking, start="13:00", end="14:00")[0] == 200
    assert site.ask(3, "10:30", "11:40")[0] == 201


def test_a_stricter_rule_cancels_nothing_and_still_allows_shortening(site):
    site.apply(campus())
    booking = site.book(1, "10:00", "14:00")
    site.apply({"rules": [rule(max_time=60, priority=7)]})

    status, body = site.change(1, booking, end="13:00")

    assert (status, body["state"], body["priority"]) == (200, "confirmed", 1)


def test_availability_covers_the_range(site):
    site.apply(campus(profile="A40-24Q"))
    site.book(1, "10:00", "12:00")
    site.book(2, "11:00", "13:00")
    window = f"from={at('09:00').isoformat()}&to={at('14:00').isoformat()}"

    steps = site.api("u3", "GET", f"/availability?profile=A40-24Q&{window}")[1]["items"]

    hours = [at(f"{hour:02}:00").isoformat() for hour in range(9, 15)]
    assert [step["free"] for step in steps] == [2, 1, 0, 1, 2]
    assert [(step["start"], step["end"]) for step in steps] == list(pairwise(hours))


def test_a_span_that_is_all_but_over_is_in_the_past_though_seconds_are_ignored(site):
    site.apply(campus())
    site.set_clock("10:00:50")

    assert site.refusal(1, "10:00", "10:01")["code"] == "forbid_time"
    assert site.ask(1, "10:00", "10:30")[0] == 201
