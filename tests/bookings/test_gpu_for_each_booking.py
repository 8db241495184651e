"""A booking can have another GPU than its desktop's usual one, and always keeps it."""

import re
from datetime import datetime
from html import unescape
from urllib.parse import urlencode

import pytest
from sqlalchemy import select

from bookables.db import db, writing
from bookables.models.desktops import Desktop
from bookables.models.hardware import CardProfile, Node
from bookables.models.templates import Template
from bookables.services.bookings import new_booking
from bookables.services.hardware import catalog
from bookables.services.people import users
from tests.capacity.two_gpus import HALF, WHOLE, set_columns, two_kinds_of_card
from tests.support.forms import take_offer
from tests.support.sites import at, campus, rule

EVENTS = "/desktops/1/calendar/events?start=2027-03-01&end=2027-03-02"
CHIEF = rule("Chief", priority=9, forbid_time=0, max_time=600, share={"users": ["u2"]})
LARGE = {
    "rules": [rule("large", rule="big", forbid_time=60, max_time=90, share={"everyone": True})],
    "resources": [{"profile": WHOLE, "rule": "big"}],
}


@pytest.fixture
def two(site):
    site.apply(two_kinds_of_card())
    site.work()
    return site


def read(site, booking, *keys):
    found = site.api("root", "GET", f"/bookings/{booking}")[1]
    return tuple(found[key] for key in keys)


def free_seats(site, profile, **more):
    query = {"profile": profile, "from": at("09:00").isoformat(), "to": at("11:00").isoformat()}
    status, body = site.api("u1", "GET", f"/availability?{urlencode(query | more)}")
    return [step["free"] for step in body["items"]] if status == 200 else body["detail"]


def picker(page):
    """Returns the profiles in the calendar's picker, and the chosen one."""
    field = re.search(r'<select[^>]* name="profile".*?</select>', page.text, re.DOTALL)[0]
    options = re.findall(r'<option value="([^"]+)"( selected)?', field)
    return [name for name, _ in options], *(name for name, chosen in options if chosen)


def slots(site, query=""):
    """Returns each slot's profile and desktop, and why there is none or whether it starts now."""
    items = site.api("u1", "GET", f"/earliest?minutes=60{query}")[1]["items"]
    return [
        (slot["profile"], slot["desktop"], slot["why_not"] or slot["start_now"]) for slot in items
    ]


def make_usual(site, profile):
    with site.app.app_context(), writing():
        db.session.get_one(Desktop, 1).resource = catalog.find_resource(profile)


def test_one_desktop_runs_with_one_gpu_and_then_another_on_the_same_card(site):
    site.apply(campus(profile="A40-4Q", also=[HALF]))
    first, second = site.book(1, "09:00", "10:00"), site.book(1, "10:00", "11:00", profile=HALF)

    def attached():
        (device,) = site.devices()
        assert (site.domain(1).state, site.domain(1).device_ids) == ("running", (device.id,))
        return device.profile

    site.jump("09:00")
    assert attached() == "A40-4Q"
    site.jump("09:57")
    site.run_until("10:01", step=20)
    assert (attached(), site.state(first), site.state(second)) == (HALF, "finished", "active")
    assert site.desktop(1)["profile"] == "A40-4Q"


def test_start_now_takes_the_named_gpu(two):
    with two.app.app_context():
        new_booking.start_now(users.get_user("u1"), 1, 60, profile=WHOLE)
    two.work()

    assert [device.profile for device in two.devices()] == [WHOLE]
    assert two.desktop(1)["state"] == "running"


def test_the_rule_is_that_of_the_chosen_gpu(two):
    two.apply(LARGE)

    assert two.refusal(1, "10:00", "12:00", profile=WHOLE)["code"] == "max_time"
    assert read(two, two.book(2, "10:00", "11:00", profile=WHOLE), "rule") == ("large",)
    waiting = two.book(1, "10:00", "11:00", profile=WHOLE, wait=True)
    assert read(two, waiting, "state", "rule") == ("waiting", "large")


@pytest.mark.parametrize("profile", ["A40-5Q", "", "A40\x00", 4, "x" * 500])
def test_a_profile_that_does_not_exist_is_invalid(two, profile):
    status, problem = two.ask(1, "09:00", "10:00", profile=profile)

    assert (status, list(problem["fields"])) == (422, ["profile"])


def test_a_page_never_books_the_usual_gpu_in_place_of_an_unknown_one(two):
    pages, times = two.pages("u1"), {"start": "2027-03-01T09:00", "end": "2027-03-01T10:00"}
    slot = {"start": int(at("09:00").timestamp()), "minutes": 60}

    for way, asked in (("calendar", times), ("earliest", slot)):
        answer = pages.post(f"/desktops/1/{way}", profile="A40\x00", **asked)
        assert "No profile of that name" in answer.text
    assert two.api("u1", "GET", "/bookings")[1]["items"] == []
    assert picker(pages.get("/desktops/1/calendar?profile=gone")) == ([HALF, WHOLE], HALF)
    assert pages.get(f"{EVENTS}&profile=gone").status_code == 422


def close_by_share(site):
    site.apply({"resources": [{"profile": WHOLE, "share": {"roles": ["admin"]}}]})


def close_by_template(site):
    set_columns(site, Template, profiles=[HALF])


def close_by_driver(site):
    set_columns(site, Desktop, gpu_count=2)
    set_columns(site, CardProfile, seats=2, per_desktop=1)


@pytest.mark.parametrize(
    ("close", "reason"),
    [
        (close_by_share, "not shared with you"),
        (close_by_template, f"runs only with {HALF}"),
        (close_by_driver, f"The driver allows a desktop only 1 of {WHOLE}"),
    ],
)
def test_a_gpu_that_the_desktop_may_not_have_is_refused_and_never_offered(two, close, reason):
    two.book(2, "09:00", "10:00")
    two.book(3, "09:00", "10:00")
    assert two.refusal(1, "09:00", "10:00")["profiles"] == [WHOLE]

    close(two)

    refusal = two.refusal(1, "09:00", "10:00", profile=WHOLE, wait=True)
    assert (refusal["code"], reason in refusal["detail"]) == ("no_rule", True)
    assert two.refusal(1, "09:00", "10:00")["profiles"] == []
    assert "profile" in free_seats(two, WHOLE, desktop="d1")
    assert all(reason in why for name, _, why in slots(two, "&desktop=d1") if name == WHOLE)
    assert (WHOLE, "d1") not in [slot[:2] for slot in slots(two)]
    pages = two.pages("u1")
    assert picker(pages.get("/desktops/1/calendar")) == ([HALF], HALF)
    assert reason in pages.get(f"/desktops/1/calendar?profile={WHOLE}").text


def test_an_admin_gives_nobody_a_gpu_that_is_not_shared_with_them(two):
    close_by_share(two)
    times = {"start": at("09:00").isoformat(), "end": at("10:00").isoformat()}

    refusal = two.api("root", "POST", "/bookings", desktop="d1", profile=WHOLE, **times)[1]

    assert refusal["code"] == "no_rule"
    assert picker(two.pages("root").get("/desktops/1/calendar")) == ([HALF], HALF)


def test_a_desktop_with_two_gpus_gets_two_of_the_other_profile(site):
    document = campus(profile=HALF, also=["A40-4Q", "A40-2B"])
    document["desktops"][0]["gpu_count"] = 2
    site.apply(document)
    site.work()

    assert "only 1 of A40-2B" in site.refusal(1, "09:00", "10:00", profile="A40-2B")["detail"]
    site.book(1, "09:00", "10:00", profile="A40-4Q")
    site.book(2, "11:00", "12:00", profile="A40-2B")
    site.jump("09:00")
    assert [device.profile for device in site.devices()] == ["A40-4Q", "A40-4Q"]


def test_a_gpu_that_the_disk_cannot_reach_is_explained_and_cannot_be_waited_for(site):
    document = campus(profile=HALF)
    cards = [{"model": "NVIDIA A40", "profiles": [WHOLE]}]
    document["nodes"].append({"name": "node-2", "uri": "simulated", "simulated_cards": cards})
    site.apply(document)
    site.work()
    with site.app.app_context(), writing():
        db.session.scalars(select(Node).filter_by(name="node-2")).one().uri = "test:///far"
    site.book(2, "09:00", "10:00")
    site.book(3, "09:00", "10:00")

    assert "local storage" not in site.refusal(1, "09:00", "10:00")["detail"]
    assert "local storage of node-1" in site.refusal(1, "09:00", "10:00", profile=WHOLE)["detail"]
    waiting = site.refusal(1, "09:00", "10:00", profile=WHOLE, wait=True)
    assert "waiting would not help" in waiting["detail"]
    assert picker(site.pages("u1").get("/desktops/1/calendar")) == ([HALF], HALF)
    assert slots(site)[0] == (WHOLE, None, True)
    assert slots(site, "&desktop=d1")[1] == (
        WHOLE,
        "d1",
        f"No card that d1 can use offers {WHOLE}.",
    )


@pytest.fixture(params=["chosen", "no longer usual"])
def whole(two, request):
    """A booking of the whole card for d1, whose usual GPU is half of another."""
    if request.param == "chosen":
        return two.book(1, "10:00", "11:00", profile=WHOLE)
    make_usual(two, WHOLE)
    booking = two.book(1, "10:00", "11:00")
    make_usual(two, HALF)
    return booking


def test_moving_and_extending_keep_the_gpu(two, whole):
    two.book(2, "11:20", "13:00", profile=WHOLE)

    status, refusal = two.change(1, whole, start="12:30", end="13:30")
    assert status == 409
    assert datetime.fromisoformat(refusal["nearest"]["start"]) == at("13:00")
    assert two.change(1, whole, end="12:00")[1]["nearest"]["end"] == at("11:20").isoformat()
    assert "+ 20 min" in two.pages("u1").get(f"/bookings/{whole}").text
    assert two.change(1, whole, end="11:20")[1]["profile"] == WHOLE
    assert two.change(1, whole, start="13:00", end="14:00")[1]["card_ids"] == [2]


def test_a_displaced_booking_is_offered_times_for_its_gpu_and_is_restored_with_it(two, whole):
    two.apply({"rules": [CHIEF]})
    chief = two.book(2, "08:00", "12:00", profile=WHOLE, displace=True)

    (notice,) = two.notices("u1", "displaced")
    assert "The nearest time that works is Mon 1 Mar, 12:00–13:00" in notice
    pages = two.pages("u1")
    buttons = pages.get(f"/bookings/{whole}").text.partition("Book another time")[2]
    take_offer(pages, f'<div class="offers">{buttons}', "12:00–13:00")
    assert read(two, chief + 1, "profile", "state") == (WHOLE, "confirmed")

    two.api("u2", "DELETE", f"/bookings/{chief}")
    two.run_until("08:05", step=30)
    assert read(two, whole, "profile", "state", "card_ids") == (WHOLE, "confirmed", [2])


def test_a_waiting_booking_gets_its_own_gpu_and_not_the_free_usual_one(two):
    holder = two.book(2, "10:00", "11:00", profile=WHOLE)
    waiting = two.book(1, "10:00", "11:00", profile=WHOLE, wait=True)
    two.work()
    assert two.state(waiting) == "waiting"

    two.api("u2", "DELETE", f"/bookings/{holder}")

    assert read(two, waiting, "profile", "state", "card_ids") == (WHOLE, "confirmed", [2])


def test_the_calendar_and_its_page_say_that_the_gpu_is_not_the_usual_one(two, whole):
    usual, pages = two.book(1, "12:00", "13:00"), two.pages("u1")

    titles = {event["id"]: event["title"] for event in pages.get(EVENTS).json if "id" in event}

    assert titles == {whole: f"{WHOLE} · d1", usual: "d1"}
    page = unescape(pages.get(f"/bookings/{whole}").text)
    assert f"The usual GPU of d1 is {HALF}" in page
    assert f"/desktops/1/calendar?at=2027-03-01T10:00&profile={WHOLE}" in page
    assert "usual GPU" not in pages.get(f"/bookings/{usual}").text


def test_shading_and_availability_are_for_the_gpu_that_is_asked_about(two):
    two.book(2, "09:00", "10:00", profile=WHOLE)
    pages = two.pages("u1")

    def full(query):
        events = pages.get(EVENTS + query).json
        return [event["start"][11:] for event in events if "shade-full" in event["classNames"]]

    assert (full(""), full(f"&profile={WHOLE}")) == ([], ["09:00"])
    assert free_seats(two, WHOLE, desktop="d1") == [0, 1]
    assert free_seats(two, HALF, desktop="d1") == [2]


def test_availability_counts_with_the_smallest_desktop_that_can_have_the_gpu(two):
    set_columns(two, Template, memory_mib=1024 * 1024)

    assert free_seats(two, WHOLE) == [1]


def test_the_choice_survives_a_refusal_a_refused_drag_and_a_booking(two):
    two.book(2, "09:00", "10:00", profile=WHOLE)
    pages, times = two.pages("u1"), {"start": "2027-03-01T09:00", "end": "2027-03-01T10:00"}

    refused = pages.post("/desktops/1/calendar", profile=WHOLE, **times)
    assert picker(refused)[1] == WHOLE
    assert f'data-address="/desktops/1/calendar?profile={WHOLE}"' in refused.text
    booked = take_offer(pages, refused.text, "10:00–11:00")
    assert f"Booked d1 for Mon 1 Mar, 10:00–11:00, with {WHOLE}." in booked.text
    assert picker(booked)[1] == WHOLE

    fields = times | {"csrf_token": pages.csrf_token(), "profile": WHOLE}
    drag = pages.client.post(
        "/bookings/2/drag", data=fields, headers={"Accept": "application/json"}
    )
    assert picker(take_offer(pages, drag.json["message"], "10:00–11:00"))[1] == WHOLE


def test_the_earliest_slot_is_for_an_existing_desktop_and_prefers_its_usual_gpu(two):
    make_usual(two, WHOLE)
    assert slots(two) == [(WHOLE, "d1", True), (HALF, "d1", True)]

    two.apply({"desktops": [{"name": "small", "owner": "u1", "profile": HALF}]})

    assert slots(two) == [(HALF, "small", True), (WHOLE, "d1", True)]
    assert slots(two, "&desktop=small") == [(HALF, "small", True), (WHOLE, "small", True)]
    assert two.api("u1", "GET", "/earliest?minutes=60&desktop=d2")[0] == 404
    pages = two.pages("u1")
    for other in ("2", "99", "9" * 30, "x"):
        page = pages.get(f"/earliest?desktop={other}")
        assert (page.status_code, "d2" in re.findall(r"\w+", page.text)) == (422, False)
    assert "for d2" in two.pages("root").get("/earliest?desktop=2").text


def test_a_slot_that_has_become_too_soon_shifts_by_the_rule_of_its_own_gpu(two):
    two.apply(LARGE)
    start = int(at("09:05").timestamp())
    two.set_clock("08:10")

    page = two.pages("u1").post("/desktops/1/earliest", start=start, minutes=60, profile=WHOLE)

    assert f"Booked d1 for Mon 1 Mar, 09:10–10:10, with {WHOLE}." in page.text
