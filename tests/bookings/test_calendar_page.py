"""The calendar page and its booking form."""

import re

import pytest

from tests.support.forms import error_beside
from tests.support.sites import campus, rule


@pytest.fixture(autouse=True)
def people(site):
    site.apply(campus())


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
    assert re.findall(r"(Use )?Mon 1 Mar, 10:05–11:05", response.text) == ["Use "]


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
