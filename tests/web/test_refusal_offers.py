"""Every way of booking shows its refusal with offers that are buttons, and each button works."""

import pytest
from flask import g

from bookables.errors import Refused
from bookables.services.bookings import new_booking
from bookables.services.people import users
from bookables.web.bookings import offers
from tests.capacity.two_gpus import HALF, WHOLE, two_kinds_of_card
from tests.support.forms import offers_in, take_offer
from tests.support.sites import at, campus, rule


def times_of(site, booking):
    found = site.api("root", "GET", f"/bookings/{booking}")[1]
    return found["start"], found["end"]


@pytest.mark.parametrize("way", ["start-now", "launch", "earliest", "calendar"])
def test_a_refused_new_booking_offers_times_that_can_be_booked(site, way):
    site.apply(campus())
    site.work()
    site.book(2, "08:30", "10:00")
    pages = site.pages("u1")
    typed = {"start": "2027-03-01T09:00", "end": "2027-03-01T10:00"}
    asked = {"earliest": {"start": int(at("09:00").timestamp())}, "calendar": typed}.get(way, {})

    refusal = pages.post(f"/desktops/1/{way}", minutes=60, **asked).text

    assert "No A40-48Q seat is free" in refusal
    assert "Booked d1 for Mon 1 Mar, 10:00–11:00" in take_offer(pages, refusal, "10:00–11:00").text


def two_gpus(site):
    """The desktops' usual GPU is on one card, and a whole card is on offer beside it."""
    site.apply(two_kinds_of_card(people=4))
    site.work()
    return site.pages("u1")


def booked_by_u1(site):
    items = site.api("u1", "GET", "/bookings")[1]["items"]
    return [(each["profile"], each["start"], each["state"]) for each in items]


def ask_for_whole_card(pages, way):
    typed = {"start": "2027-03-01T09:00", "end": "2027-03-01T10:00"}
    asked = {"start": int(at("09:00").timestamp()), "minutes": 60} if way == "earliest" else typed
    return pages.post(f"/desktops/1/{way}", profile=WHOLE, **asked).text


@pytest.mark.parametrize(
    ("way", "label", "profile", "start", "state"),
    [
        ("calendar", "10:00–11:00", WHOLE, "10:00", "confirmed"),
        ("calendar", f"Book with {HALF}", HALF, "09:00", "confirmed"),
        ("calendar", "Join the waiting list", WHOLE, "09:00", "waiting"),
        ("earliest", "10:00–11:00", WHOLE, "10:00", "confirmed"),
        ("earliest", f"Book with {HALF}", HALF, "09:00", "confirmed"),
    ],
)
def test_each_offer_changes_only_the_time_or_only_the_gpu(site, way, label, profile, start, state):
    pages = two_gpus(site)
    site.book(2, "08:30", "10:00", profile=WHOLE)

    take_offer(pages, ask_for_whole_card(pages, way), label)

    assert booked_by_u1(site) == [(profile, at(start).isoformat(), state)]


def test_the_offer_to_displace_is_for_the_gpu_that_was_refused(site):
    pages = two_gpus(site)
    chief = rule("Chief", priority=9, forbid_time=0, max_time=600, share={"users": ["u1"]})
    site.apply({"rules": [chief]})
    other = site.book(2, "09:30", "10:00", profile=WHOLE)

    take_offer(pages, ask_for_whole_card(pages, "calendar"), "Displace 1 booking")

    assert booked_by_u1(site) == [(WHOLE, at("09:00").isoformat(), "confirmed")]
    assert site.state(other) == "displaced"


def test_a_refused_start_now_offers_later_times_and_to_start_with_another_gpu(site):
    pages = two_gpus(site)
    site.book(2, "08:30", "10:00", profile=WHOLE)
    with site.app.test_request_context():
        g.token_user = users.get_user("u1")
        with pytest.raises(Refused) as no:
            new_booking.start_now(g.token_user, 1, 60, profile=WHOLE)
        later, *_, now = offers.for_start_now(no.value, 1, 60, WHOLE)

    assert (now.label, now.fields["profile"]) == (f"Start now with {HALF}", HALF)
    for offer in (now, later):
        pages.post(offer.action, **offer.fields)
    assert [booked[:2] for booked in booked_by_u1(site)] == [
        (HALF, at("08:00").isoformat()),
        (WHOLE, at("10:00").isoformat()),
    ]


def test_a_refused_drag_offers_times_and_leads_back_to_the_calendar(site):
    site.apply(campus())
    booking = site.book(1, "15:00", "16:00")
    site.book(2, "08:30", "11:00")
    pages = site.pages("u1")
    asked = {"csrf_token": pages.csrf_token(), "start": "2027-03-01T10:00"}

    refusal = pages.client.post(
        f"/bookings/{booking}/drag",
        data=asked | {"end": "2027-03-01T11:00"},
        headers={"Accept": "application/json"},
    )

    assert (refusal.status_code, refusal.json["code"]) == (409, "no_capacity")
    moved = take_offer(pages, refusal.json["message"], "11:00–12:00")
    assert moved.request.path == "/desktops/1/calendar"
    assert times_of(site, booking) == (at("11:00").isoformat(), at("12:00").isoformat())


def test_a_refused_extension_offers_what_fits_and_to_displace(site):
    chief = rule("Chief", priority=9, forbid_time=0, max_time=600, share={"users": ["u1"]})
    site.apply(campus(rules=[rule(forbid_time=0, max_time=600), chief]))
    booking, other = site.book(1, "10:00", "11:00"), site.book(2, "11:20", "12:00")
    pages = site.pages("u1")

    refusal = pages.post(f"/bookings/{booking}/extend", minutes=60).text

    assert list(offers_in(refusal)) == ["Extend until 11:20", "Displace 1 booking and extend"]
    take_offer(pages, refusal, "until 11:20")
    assert (times_of(site, booking)[1], site.state(other)) == (at("11:20").isoformat(), "confirmed")
    take_offer(pages, refusal, "Displace")
    assert (times_of(site, booking)[1], site.state(other)) == (at("12:00").isoformat(), "displaced")


def test_the_offer_to_wait_is_for_the_time_that_was_refused(site):
    site.apply(campus())
    site.book(2, "09:00", "10:00")
    pages = site.pages("u1")
    refusal = pages.post("/desktops/1/calendar", start="2027-03-01T09:00", end="2027-03-01T10:00")

    assert refusal.status_code == 422
    waiting = take_offer(pages, refusal.text, "Join the waiting list").text
    assert "on the waiting list for Mon 1 Mar, 09:00–10:00" in waiting
