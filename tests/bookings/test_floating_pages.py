"""What the pages show of floating bookings, and what their buttons do."""

import re
from datetime import datetime
from html import unescape

import pytest

from tests.bookings.test_floating import booking, cancel, floating, starts, with_high_priority
from tests.support.forms import error_beside, offers_in, take_offer
from tests.support.sites import at, campus, rule
from tests.support.unattended import allow_commands

CALENDAR = "/desktops/2/calendar"


def local(moment):
    return f"2027-03-01T{moment}"


def ask(pages, hours, finish_by, path=CALENDAR, **more):
    return pages.post(path, length=hours, unit="hours", finish_by=finish_by, **more)


def deadline_of(site, key):
    return datetime.fromisoformat(booking(site, key)["finish_by"])


def test_a_length_and_a_deadline_book_it_and_it_is_tentative_until_fixed(site):
    site.apply(campus())
    site.book(1, "08:00", "12:00")
    pages = site.pages("u2")

    answer = ask(pages, 8, "2027-03-05T09:00", not_before=local("09:00"))

    assert "8 h, finished by Fri 5 Mar, 09:00. For now it lies at Mon 1 Mar, 12:00" in answer.text
    note = (
        "It may move within Mon 1 Mar, 09:00 \u2013 Fri 5 Mar, 09:00. "
        "If it stays here, its time is fixed on Mon 1 Mar, 11:00."
    )
    paths, week = ("/", "/desktops/2", "/bookings/2"), "start=2027-03-01&end=2027-03-08"
    for page in (pages.get(path).text for path in paths):
        assert note in page and ">Tentative<" in page
    assert site.pages("root").get("/admin/bookings").text.count(">Tentative<") == 1
    event = pages.get(f"{CALENDAR}/events?{week}").json[-1]
    assert (event["title"], event["extendedProps"]["floatingNote"]) == ("d2 · tentative", note)

    site.jump("11:00")

    for page in (pages.get(path).text for path in paths):
        assert "It may move within" not in page and ">Tentative<" not in page
    assert pages.get(f"{CALENDAR}/events?{week}").json[-1]["title"] == "d2"


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"length": "0"}, "length", "from 1 minute to 31 days"),
        ({"length": "9" * 30}, "length", "from 1 minute to 31 days"),
        ({"length": "1.5"}, "length", "whole number"),
        ({"length": "11"}, "length", "600 minutes"),
        ({"finish_by": ""}, "finish_by", "cannot be empty"),
        ({"finish_by": local("08:30")}, "finish_by", "too little time"),
        ({"finish_by": "2027-03-28T02:30"}, "finish_by", "does not exist"),
        ({"finish_by": "9999-01-01T00:00"}, "finish_by", ""),
        ({"not_before": "2027-03-28T02:30"}, "not_before", "does not exist"),
        ({"not_before": "soon"}, "not_before", "not a date"),
    ],
)
def test_bad_input_is_explained_beside_its_field(site, fields, field, words):
    site.apply(campus(rules=[rule(forbid_time=0, max_time=600)]))
    valid = {"length": "1", "unit": "hours", "finish_by": "2027-03-30T09:00"}

    answer = site.pages("u2").post(CALENDAR, **valid | fields)

    assert answer.status_code == 422
    assert error_beside(answer, field) and words in error_beside(answer, field)
    assert re.search(r'id="timing-floating"[^>]* checked', answer.text)
    assert site.api("u2", "GET", "/bookings")[1]["items"] == []


def test_a_deadline_that_happens_twice_is_asked_about_and_then_kept(site):
    site.apply(campus())
    pages, twice, first = site.pages("u2"), "2027-10-31T02:30", "2027-10-30T20:00"

    asking = ask(pages, 1, twice, not_before=first)
    assert "happens twice" in error_beside(asking, "finish_by")
    assert 'name="finish_by_occurrence"' in asking.text
    ask(pages, 1, twice, not_before=first, finish_by_occurrence="second")
    ask(pages, 2, twice, "/bookings/1")

    assert deadline_of(site, 1) == datetime.fromisoformat("2027-10-31T02:30+01:00")
    assert datetime.fromisoformat(booking(site, 1)["end"]) == at("2027-10-30 22:00")


def test_a_refusal_offers_to_float_until_a_time_that_is_known_to_be_free(site):
    site.apply(campus())
    blocker = site.book(1, "08:00", "13:00")
    pages = site.pages("u2")
    for refused in (
        pages.post(CALENDAR, start=local("10:00"), end=local("12:00")),
        pages.post("/desktops/2/start-now", minutes=120),
        pages.post("/desktops/2/earliest", start=int(at("10:00").timestamp()), minutes=120),
    ):
        take_offer(pages, refused.text, "Float 2 h, finished by Mon 1 Mar, 15:00")
        made = site.api("u2", "GET", "/bookings?state=confirmed")[1]["items"][0]["id"]
        assert (starts(site, made), booking(site, made)["floats"]) == (["13:00"], True)
        cancel(site, made)

    take_offer(pages, pages.post(CALENDAR, start=local("10:00"), end=local("12:00")).text, "Float")
    cancel(site, blocker)
    assert starts(site, made + 1) == ["10:00"]


def test_every_button_under_a_refusal_keeps_the_deadline_and_command(site):
    site.apply(with_high_priority())
    allow_commands(site)
    site.book(2, "08:00", "09:30")
    site.book(3, "09:30", "14:00")
    pages = site.pages("u1")
    more = {"not_before": local("10:00"), "command": "python train.py"}
    refused = ask(pages, 2, local("13:00"), "/desktops/1/calendar", **more)
    with pages.client.session_transaction() as cookie:
        assert "train.py" not in str(dict(cookie))

    for label, state, start, deadline in [
        ("Float 2 h, finished by Mon 1 Mar, 16:00", "confirmed", "14:00", "16:00"),
        ("Join the waiting list", "waiting", "10:00", "13:00"),
        ("Displace 1 booking", "confirmed", "10:00", "13:00"),
    ]:
        take_offer(pages, refused.text, label)
        made = site.api("u1", "GET", f"/bookings?state={state}")[1]["items"][0]
        assert (made["floats"], starts(site, made["id"])) == (True, [start])
        assert deadline_of(site, made["id"]) == at(deadline)
        assert "python train.py" in pages.get(f"/bookings/{made['id']}").text
        site.api("u1", "DELETE", f"/bookings/{made['id']}")
    assert all("finish_by" in fields for _, fields in offers_in(refused.text).values())


def test_earliest_slot_fills_in_the_form_with_a_deadline_that_works(site):
    site.apply(campus())
    site.book(1, "08:00", "13:00")
    pages = site.pages("u2")
    link = re.search(r'href="([^"]+)">Let it float', pages.get("/earliest").text)[1]

    page = pages.get(f"{unescape(link)}&command=slipped-in").text

    assert not re.search(r"<textarea[^>]*>\s*slipped-in", page)
    assert re.search(r'id="timing-floating"[^>]* checked', page)
    names = "length|finish_by|not_before"
    shown = dict(re.findall(rf'<input[^>]* name="({names})"[^>]* value="([^"]*)"', page))
    assert shown == {"length": "2", "finish_by": "2027-03-02T15:00", "not_before": ""}
    pages.post(unescape(link), unit="hours", **shown)
    assert (starts(site, 2), booking(site, 2)["floats"]) == (["13:00"], True)


def test_its_page_lets_it_float_changes_its_deadline_and_fixes_it(site):
    site.apply(campus())
    run, pages, path = site.book(2, "10:00", "11:00"), site.pages("u2"), "/bookings/1"
    assert "Let it float" in pages.get(path).text

    ask(pages, 1, local("13:00"), path)
    site.book(1, "10:00", "12:00")
    assert starts(site, run) == ["12:00"]
    refused = ask(pages, 2, local("13:00"), path)
    take_offer(pages, refused.text, "Float 2 h, finished by Mon 1 Mar, 14:00")
    assert (deadline_of(site, run), booking(site, run)["floats"]) == (at("14:00"), True)
    ask(pages, 2, local("20:00"), path)
    fixed = pages.post(path, start=local("12:00"), end=local("14:00"), fix=1)

    assert "The booking is now fixed at Mon 1 Mar, 12:00\u201314:00." in fixed.text
    assert "Its time is fixed: d2" in fixed.text
    assert site.refusal(3, "12:00", "13:00")["code"] == "no_capacity"


def test_a_page_that_was_left_open_does_only_what_it_says(site):
    site.apply(campus())
    run, pages = floating(site, 2, "10:00", "11:00", "20:00"), site.pages("u2")
    shown = {"start": local("10:00"), "end": local("11:00")}
    blocker = site.book(1, "10:00", "12:00")

    ask(pages, 1, local("19:00"), "/bookings/1")
    assert pages.post("/bookings/1/drag", **shown | {"end": local("11:30")}).status_code == 409
    refused = pages.post("/bookings/1", **shown, fix=1)
    assert refused.status_code == 422
    assert (starts(site, run), booking(site, run)["floats"]) == (["12:00"], True)

    take_offer(pages, refused.text, "Use Mon 1 Mar, 12:00")
    cancel(site, blocker)
    assert (starts(site, run), booking(site, run)["floats"]) == (["12:00"], False)


def test_a_date_of_a_series_cannot_float(site):
    site.apply(campus())
    days = {"weekdays": ["tue"], "first_day": "2027-03-02", "last_day": "2027-03-02"}
    made = site.api("u2", "POST", "/desktops/d2/series", start="10:00", end="11:00", **days)
    assert made[0] == 201
    pages = site.pages("u2")

    assert "Let it float" not in pages.get("/bookings/1").text
    assert "cannot float" in ask(pages, 1, "2027-03-03T09:00", "/bookings/1").text
