"""Booking around the days when the clocks change, and across the turn of a year."""

from datetime import UTC, datetime

from tests.support.forms import take_offer
from tests.support.sites import at, campus, rule

# In Madrid, 02:00 to 03:00 happens twice on 31 October 2027. This is the second 02:00.
SECOND_TWO_O_CLOCK = datetime(2027, 10, 31, 1, tzinfo=UTC)


def times_of(site, booking_id):
    found = site.api("root", "GET", f"/bookings/{booking_id}")[1]
    return datetime.fromisoformat(found["start"]), datetime.fromisoformat(found["end"])


def book_until_the_second_two_o_clock(site):
    times = {"start": at("2027-10-30 20:00").isoformat(), "end": SECOND_TWO_O_CLOCK.isoformat()}
    assert site.api("u2", "POST", "/bookings", desktop="d2", **times)[0] == 201


def test_a_move_keeps_its_length_when_the_drawn_end_does_not_exist(site):
    site.apply(campus())
    booking = site.book(1, "2027-03-27 10:00", "2027-03-27 12:00")
    pages, path = site.pages("u1"), f"/bookings/{booking}/drag"

    assert pages.post(path, start="2027-03-28T00:00", end="2027-03-28T02:00").status_code == 200
    assert times_of(site, booking) == (at("2027-03-28 00:00"), at("2027-03-28 03:00"))
    skipped = pages.post(path, start="2027-03-28T02:30", end="2027-03-28T04:30")
    assert (skipped.status_code, "does not exist" in skipped.text) == (422, True)


def test_an_offer_inside_a_repeated_hour_is_booked_without_a_question(site):
    site.apply(campus())
    book_until_the_second_two_o_clock(site)
    pages, path = site.pages("u1"), "/desktops/1/calendar"
    typed = {"start": "2027-10-31T01:00", "end": "2027-10-31T01:30"}
    refusal = pages.post(path, **typed).text

    assert "Which one?" not in take_offer(pages, refusal, "02:00 CET–02:30 CET").text
    assert times_of(site, 2) == (SECOND_TWO_O_CLOCK, SECOND_TWO_O_CLOCK.replace(minute=30))


def test_days_ahead_are_calendar_days_and_the_refusal_is_in_the_readers_zone(site):
    site.apply(campus(rules=[rule(forbid_time=0, max_time=600, days_ahead=30)]))
    site.api("u1", "PATCH", "/me", timezone="America/New_York")

    refusal = site.refusal(1, "2027-03-31 08:30", "2027-03-31 09:30")
    assert "the latest start is Wed 31 Mar, 02:00" in refusal["detail"]
    site.book(1, "2027-03-31 08:00", "2027-03-31 09:00")


def test_a_date_in_another_year_shows_its_year_in_pages_refusals_and_notices(site):
    site.apply(campus())
    this_year = site.book(1, "2027-12-30 10:00", "2027-12-30 11:00")
    next_year = site.book(1, "2028-01-04 10:00", "2028-01-04 11:00")
    pages, words = site.pages("u1"), "Tue 4 Jan 2028, 10:00–11:00"

    assert "Thu 30 Dec, 10:00–11:00" in pages.get(f"/bookings/{this_year}").text
    assert words in pages.get(f"/bookings/{next_year}").text
    assert words in site.refusal(1, "2028-01-04 10:00", "2028-01-04 10:30")["detail"]
    site.api("root", "DELETE", f"/bookings/{next_year}")
    assert words in pages.get("/inbox").text


def test_a_page_that_shows_a_time_names_its_zone_once(site):
    site.apply(campus())
    booking = site.book(1, "10:00", "11:00")
    pages = site.pages("u1")
    paths = ("/desktops/1", f"/bookings/{booking}", "/account/password")
    assert [pages.get(p).text.count("Times are in Europe/Madrid") for p in paths] == [1, 1, 0]
