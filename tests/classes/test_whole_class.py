"""A class with several series, seats that were given back, and members who were removed."""

import re
from datetime import datetime

import pytest

from tests.series.test_calendar_feeds import events, fetch
from tests.support.sites import at, rule
from tests.support.teaching import (
    book_class,
    close_site,
    dates,
    preview_class,
    school,
    seats,
    states,
    students,
    tuesdays,
)


def add_thursdays(site, who="t1", **more):
    body = tuesdays("2027-03-11", weekdays=["thu"]) | more
    status, answer = site.api(who, "POST", "/classes/1/series", **body)
    assert status == 201, answer


def starts(site):
    return [datetime.fromisoformat(one["start"]) for one in dates(site)]


def give_back(site, username, date_id=1):
    booking_id = seats(site, date_id)[username]["booking_id"]
    assert site.api(username, "DELETE", f"/bookings/{booking_id}")[0] in (200, 202, 204)


def remove(site, username):
    desktop_id = site.row_id(f"cad-{username}")
    assert site.api("t1", "DELETE", f"/classes/1/desktops/{desktop_id}")[0] == 204


def add_seats(site, query=""):
    assert site.api("t1", "POST", f"/classes/1/seats{query}", displace=False)[0] == 200


def seat_figure(site):
    found = re.search(
        r"Seats</dt><dd>(\d+) <small>for (\d+)", site.pages("t1").get("/dates/1").text
    )
    return int(found[1]), int(found[2])


def test_following_and_all_cover_the_dates_that_were_added_later(site):
    site.apply(school(1))
    book_class(site, last_day="2027-03-09")
    add_thursdays(site)

    site.api("t1", "PATCH", "/dates/1", scope="all", start="10:00", end="12:00")
    assert starts(site) == [at(f"2027-03-{day:02} 10:00") for day in (2, 4, 9, 11)]
    site.api("t1", "DELETE", "/dates/3?scope=following")
    assert [one["state"] for one in dates(site)] == ["confirmed", *["cancelled"] * 3]


def test_a_move_of_all_dates_is_in_one_zone_though_a_co_teacher_has_another(site):
    site.apply(school(1))
    site.api("t2", "PATCH", "/me", timezone="Pacific/Auckland")
    book_class(site, last_day="2027-03-02", co_teachers=["t2"])
    add_thursdays(site, "t2", last_day="2027-03-04")

    site.api("t1", "PATCH", "/dates/1", scope="all", start="10:00", end="12:00")
    assert starts(site) == [at("2027-03-02 10:00"), at("2027-03-03 10:00")]


def test_closed_days_are_days_of_the_sites_zone(site):
    site.apply(school(1))
    site.api("t1", "PATCH", "/me", timezone="America/New_York")
    close_site(site, "2027-03-03", "Holiday")
    close_site(site, "2027-03-09", "Another")
    evenings = preview_class(site, start="20:00", end="21:00", last_day="2027-03-09")
    assert [one["fit"] for one in evenings] == ["closed", "fits"]


@pytest.mark.both_databases
def test_a_seat_that_was_given_back_is_booked_again_only_by_name(site):
    site.apply(school(2))
    book_class(site, last_day="2027-03-09")
    give_back(site, "s01")
    give_back(site, "s01", 2)
    assert "people for" not in site.pages("t1").get("/classes/1").text

    site.apply({"users": students(3, 3)})
    add_seats(site)
    assert states(site) == states(site, 2) == ["cancelled", "confirmed", "confirmed"]
    assert seats(site)["s01"]["given_back"]
    add_seats(site, "?username=s01&date_id=2")
    assert [states(site, date_id)[0] for date_id in (1, 2)] == ["cancelled", "confirmed"]


def test_a_seat_that_someone_else_cancelled_is_added_again(site):
    site.apply(school(2))
    book_class(site, last_day="2027-03-02")
    site.api("root", "DELETE", "/bookings/1")
    assert "2 people for 1 seat" in site.pages("t1").get("/classes/1").text
    add_seats(site)
    assert states(site) == ["confirmed"] * 2


def test_a_removed_student_stays_out_until_added_back(site):
    site.apply(school(2))
    book_class(site, last_day="2027-03-02")
    remove(site, "s02")
    add_thursdays(site, last_day="2027-03-04")
    add_seats(site)

    people = site.api("t1", "GET", "/classes/1/people")[1]["items"]
    assert [(p["removed"], bool(p.get("desktop"))) for p in people] == [
        (False, True),
        (True, False),
    ]
    assert list(seats(site)) == list(seats(site, 2)) == ["s01"]
    page = site.pages("t1").get("/classes/1/people").text
    assert ("people for" in page, "/classes/1/seats?username=s02" in page) == (False, True)

    add_seats(site, "?username=s02")
    assert states(site) == states(site, 2) == ["confirmed"] * 2
    assert site.api("t1", "POST", "/classes/1/seats?username=u1", displace=False)[0] == 404


def test_the_live_page_counts_neither_released_seats_nor_removed_students(site):
    site.apply(school())
    book_class(site, last_day="2027-03-02")
    site.jump("2027-03-02 09:00")
    remove(site, "s03")
    give_back(site, "s02")
    assert seat_figure(site) == (1, 2)

    site.jump("2027-03-02 09:05")
    add_seats(site, "?username=s02")
    site.work()
    assert (seat_figure(site), states(site)) == ((2, 2), ["running"] * 2)
    site.jump("2027-03-02 11:00")
    assert seat_figure(site) == (3, 3)


def test_a_class_cancelled_in_its_head_start_is_cancelled_in_every_feed(site):
    site.apply(school(2))
    book_class(site, last_day="2027-03-02", head_start=10)
    feeds = [site.api(name, "POST", "/me/feeds")[1]["url"] for name in ("s01", "s02", "t1")]

    def shown():
        found = [events(fetch(site, address))[0] for address in feeds]
        assert {(e.dtstart.value, e.dtend.value) for e in found} == {
            (at("2027-03-02 09:00"), at("2027-03-02 11:00"))
        }
        return [event.status.value for event in found]

    site.jump("2027-03-02 08:52")
    give_back(site, "s01")
    assert shown() == ["CANCELLED", "CONFIRMED", "CONFIRMED"]
    site.api("t1", "DELETE", "/dates/1")
    assert shown() == ["CANCELLED"] * 3
    site.jump("2027-03-02 09:10")
    assert shown() == ["CANCELLED"] * 3


def test_a_class_that_is_cancelled_while_it_runs_ends_then_and_gets_no_more_seats(site):
    site.apply(school(2))
    book_class(site, last_day="2027-03-02")
    site.jump("2027-03-02 09:00")
    site.jump("2027-03-02 09:30")
    site.api("t1", "DELETE", "/dates/1")
    site.work()
    add_seats(site)

    assert states(site) == ["finished"] * 2
    assert datetime.fromisoformat(dates(site)[0]["end"]) < at("2027-03-02 09:33")


def test_a_teacher_forces_off_a_desktop_that_ignored_stop_all(site):
    site.apply(school(2))
    book_class(site, last_day="2027-03-02")
    site.work()
    desktop_id, stubborn = site.row_id("cad-s02"), site.api("s02", "GET", "/desktops/cad-s02")[1]
    site.controls().ignore_shutdown(stubborn["uuid"])
    assert site.api("t1", "POST", "/dates/1/force-off")[0] == 409
    site.jump("2027-03-02 09:00")
    site.api("t1", "POST", "/dates/1/stop")
    site.work()
    site.jump("2027-03-02 09:03")
    pages, path = site.pages("t1"), f"/dates/1/desktops/{desktop_id}/force-off"
    page = pages.get("/dates/1").text
    assert ("use Force off" in page, path in page, "/reset" in page) == (True, True, False)

    assert site.api("s01", "POST", "/dates/1/force-off")[0] == 403
    assert site.api("t1", "POST", f"/dates/1/force-off?desktop_id={site.row_id('d1')}")[0] == 404
    pages.post(path)
    site.work()
    assert [(s["state"], s["problem"]) for s in seats(site).values()] == [("stopped", None)] * 2
    assert (len(site.devices()), site.notices("s02", "reset")) == (2, [])
    assert "Teacher 1 forced cad-s02 off" in site.notices("s02", "class")[-1]

    for action, state in [("start", "running"), ("force-off", "stopped")]:
        assert site.api("t1", "POST", f"/dates/1/{action}")[0] == 202
        site.work()
        assert states(site) == [state] * 2


def form_defaults(page):
    names = "start|end|head_start|first_day|last_day"
    return dict(re.findall(rf'<input[^>]* name="({names})"[^>]* value="([^"]*)"', page.text))


@pytest.mark.parametrize(
    ("who", "days_ahead", "expected"),
    [
        ("t1", None, {"end": "10:50", "first_day": "2027-03-02"}),
        ("t1", 14, {"last_day": "2027-03-14"}),
        ("root", None, {"end": "11:00", "first_day": "2027-03-03"}),
    ],
)
def test_a_new_classs_default_times_fit_the_shipped_rules(site, who, days_ahead, expected):
    site.apply(school(1) | {"rules": [rule(days_ahead=days_ahead)] if days_ahead else []})
    shown = form_defaults(site.pages(who).get("/classes/new"))
    assert expected.items() <= shown.items()

    shown |= {"head_start": int(shown["head_start"])}
    weekdays = ["tue", "wed", "sun"]
    assert {one["fit"] for one in preview_class(site, who=who, weekdays=weekdays, **shown)} == {
        "fits"
    }


def test_a_refusal_names_the_head_start_that_counts_toward_its_limit(site):
    site.apply(school(1) | {"rules": []})
    too_long = preview_class(site, head_start=10)[0]["detail"]
    assert "includes the head start of 10 min. Make the whole 10 min shorter." in too_long

    today = {"weekdays": ["mon"], "first_day": "2027-03-01", "start": "11:00", "end": "12:00"}
    too_soon = preview_class(site, head_start=10, **today)[0]["detail"]
    assert "begins with the head start, 10 min earlier" in too_soon


def test_a_preview_shows_that_two_dates_of_one_day_cannot_take_the_same_time(site):
    site.apply(school(1))
    book_class(site, last_day="2027-03-02")
    add_thursdays(site, weekdays=["tue"], last_day="2027-03-02", start="14:00", end="16:00")
    times = {"scope": "all", "start": "10:00", "end": "12:00"}

    preview = site.api("t1", "PATCH", "/dates/1?dry_run=true", **times)[1]["dates"]
    assert [one["fit"] for one in preview] == ["fits", "refused"]
    assert [one["done"] for one in site.api("t1", "PATCH", "/dates/1", **times)[1]["dates"]] == [
        True,
        False,
    ]


def test_extend_all_offers_only_what_the_rules_max_time_leaves(site):
    site.apply(school(1, teaching={"max_time": 140}))
    book_class(site, last_day="2027-03-02")
    site.jump("2027-03-02 09:00")
    pages = site.pages("t1")

    def offered(page):
        return re.findall(r'name="minutes" value="(\d+)"', page.text)

    assert offered(pages.get("/dates/1")) == ["15", "20"]
    extended = pages.post("/dates/1/extend", minutes=20)
    assert ("09:00–11:20" in extended.text, offered(extended)) == (True, [])
