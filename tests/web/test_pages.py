import re
from html import unescape

import pytest
from sqlalchemy import select

from bookables.models.rules import Rule
from tests.support.sites import at, campus, rule

HOSTILE = "<img src=x onerror=alert(1)>\"'&"
RULE = {
    "name": "Students",
    "family": "default",
    "priority": "300",
    "forbid_time": "180",
    "max_time": "120",
    "max_items": "10",
    "cooldown": "0",
    "share": ["role:user"],
}


@pytest.fixture(autouse=True)
def people(site):
    site.apply(campus())


def error_beside(response, field):
    found = re.search(rf'id="{field}-error"[^>]*>([^<]*)', response.text)
    return unescape(found[1]) if found else ""


def book(site, start, end, **more):
    return site.pages("u1").post("/desktops/1/calendar", start=start, end=end, **more)


def booked(site):
    return [(b["start"], b["end"]) for b in site.api("u1", "GET", "/bookings")[1]["items"]]


@pytest.mark.parametrize(
    ("start", "end", "field", "message"),
    [
        ("2027-03-01T09:30", "2027-03-01T09:45", "start", "in the past"),
        ("2027-03-01T17:29", "2027-03-01T17:45", "start", "forbid time of 30 minutes"),
        ("2027-03-01T17:30", "2027-03-01T17:51", "end", "max time of 20 minutes"),
        ("2027-03-01T19:00", "2027-03-01T18:00", "end", "after the start"),
        ("tomorrow", "2027-03-01T18:00", "start", "not a date and time"),
        ("0001-01-01T00:00", "2027-03-01T18:00", "start", "Choose a year"),
        ("2027-03-28T02:30", "2027-03-28T03:10", "start", "does not exist in Europe/Madrid"),
        ("2027-10-31T02:30", "2027-10-31T02:40", "start", "happens twice"),
    ],
)
def test_a_bad_booking_is_explained_beside_its_field(site, start, end, field, message):
    site.apply({"rules": [rule(forbid_time=30, max_time=20)]})
    site.set_clock("17:00:20")

    response = book(site, start, end)

    assert (response.status_code, booked(site)) == (422, [])
    assert message in error_beside(response, field)
    assert f'value="{start}"' in response.text
    assert f'value="{end}"' in response.text


def test_a_refusal_gives_each_other_time_once_as_a_button(site):
    site.apply({"rules": [rule(forbid_time=120)]})

    response = book(site, "2027-03-01T09:00", "2027-03-01T10:00")

    assert "the earliest start is Mon 1 Mar, 10:00" in error_beside(response, "start")
    assert re.findall(r"(Use )?Mon 1 Mar, 10:00–11:00", response.text) == ["Use "]


def test_a_time_that_happens_twice_is_asked_about(site):
    assert 'name="start_occurrence"' in book(site, "2027-10-31T02:30", "2027-10-31T04:00").text

    book(site, "2027-10-31T02:30", "2027-10-31T04:00", start_occurrence="second")

    assert booked(site) == [("2027-10-31T01:30:00+00:00", "2027-10-31T03:00:00+00:00")]


@pytest.mark.parametrize(("day", "length"), [("2027-03-28", "2 h"), ("2027-10-31", "4 h")])
def test_one_to_four_is_measured_in_elapsed_time(site, day, length):
    book(site, f"{day}T01:00", f"{day}T04:00")
    assert f"<dt>Length</dt><dd>{length}" in site.pages("u1").get("/bookings/1").text


def test_the_calendar_shades_what_is_past_too_soon_full_and_free(site):
    site.book(2, "14:00", "16:00")
    site.apply({"rules": [rule(forbid_time=90)]})

    events = (
        site.pages("u1").get("/desktops/1/calendar/events?start=2027-03-01&end=2027-03-02").json
    )

    assert [(event["classNames"][0], event["end"][11:]) for event in events] == [
        ("shade-past", "08:00"),
        ("shade-too_soon", "09:30"),
        ("shade-free", "14:00"),
        ("shade-full", "16:00"),
        ("shade-free", "00:00"),
    ]


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("forbid_time", "29", "at least 30"),
        ("forbid_time", "120", "while an earlier reservation"),
        ("max_time", "two", "whole number"),
        ("priority", "9" * 30, "Choose a number"),
        ("name", "default", "Another rule"),
        ("name", " ", "cannot be empty"),
        ("share", "user:nobody", "no user named"),
    ],
)
def test_a_bad_rule_is_explained_beside_its_field(site, field, value, message):
    site.apply({"allow_short_notice": False})
    fields = RULE | {field: value, "description": "kept"}

    response = site.pages("root").post("/admin/priorities/new", **fields)

    assert message in error_beside(response, field)
    assert 'value="kept"' in response.text
    assert len(site.rows(select(Rule.id))) == 2


def test_editing_a_rule_shows_the_bookings_that_now_exceed_it(site):
    booking = site.book(1, "10:00", "14:00")

    response = site.pages("root").confirm("/admin/priorities/1", **RULE | {"name": "default"})

    assert "1 booking now exceeds this rule" in response.text
    assert site.state(booking) == "confirmed"


def test_a_deleted_rules_bookings_still_open(site):
    booking = site.book(1, "10:00", "11:00")
    site.pages("root").confirm("/admin/priorities/1/delete")

    assert site.pages("u1").get(f"/bookings/{booking}").status_code == 200
    assert site.refusal(1, "12:00", "13:00")["code"] == "no_rule"


def test_a_new_desktop_offers_start_now(site):
    response = site.pages("u1").post("/desktops/new", name="mine", template="1", profile="A40-48Q")

    assert "Start now</button>" in response.text
    site.work()
    assert site.api("u1", "GET", "/desktops/mine")[1]["state"] == "stopped"


def test_an_adopted_domain_is_booked_and_outlives_its_desktop(site):
    uuid = site.controls().add_foreign_domain("legacy")
    site.jump("08:01")
    fields = {"domain": uuid, "name": "d4", "owner": "u1", "profile": "A40-48Q"}
    assert site.pages("u1").post("/desktops/adopt", **fields).status_code == 403

    site.pages("root").post("/desktops/adopt", **fields)
    assert site.api("u1", "POST", "/desktops/d4/start", minutes=30)[0] == 202
    site.work()
    assert site.domain(4).state == "running"

    site.api("u1", "DELETE", "/desktops/d4")
    site.work()
    with site.host() as host:
        assert (host.domain(uuid).state, host.domain(uuid).device_ids) == ("stopped", ())


def test_users_text_stays_text(site):
    site.apply(
        {
            "users": [{"username": "root", "name": HOSTILE, "groups": [HOSTILE]}],
            "rules": [rule(HOSTILE, description=HOSTILE, forbid_time=0, priority=1000)],
            "resources": [{"profile": "A40-48Q", "name": HOSTILE, "description": HOSTILE}],
            "desktops": [{"name": HOSTILE, "owner": "root", "profile": "A40-48Q"}],
        }
    )
    site.apply({"rules": [rule(HOSTILE, share={"groups": [HOSTILE]})]})
    times = {"start": at("10:00").isoformat(), "end": at("11:00").isoformat()}
    site.api("root", "POST", "/bookings", desktop=HOSTILE, **times)
    site.jump("10:50")
    pages = site.pages("root")
    desktop = [f"/desktops/4{page}" for page in ("", "/console", "/calendar")]
    others = ["/", "/inbox", "/bookings/1", "/desktops/new", "/shares/search?share_search=img"]

    admin = ["priorities", "priorities/3", "priorities/computed", "resources", "resources/1"]
    admin += ["bookings", "desktops", "scheduler", "events", "people", "people/1", "groups"]

    for path in [*desktop, *others, "/account/limits", *(f"/admin/{page}" for page in admin)]:
        page = pages.get(path).text
        assert "<img src=x" not in page, path
        assert "&lt;img src=x" in page, path
