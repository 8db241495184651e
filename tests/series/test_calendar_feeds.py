import re

import vobject

from tests.support.sites import at, campus
from tests.support.teaching import book_class, close_site, school

TITLE = ("Diseño, cálculo; animación y visualización \\ " + "áéíóúñ" * 20)[:100]


def fetch(site, address, **options):
    return site.app.test_client().get(address, **options)


def events(response):
    """As a parser other than the one that wrote them reads them."""
    return vobject.readOne(response.text).contents.get("vevent", [])


def facts(event):
    keys = ("uid", "sequence", "status", "summary", "dtstart", "dtend")
    return {key: getattr(event, key).value for key in keys}


def test_a_feed_is_stable_and_follows_moves_and_cancellations(site):
    site.apply(campus(resources=[{"profile": "A40-48Q", "name": TITLE[4:]}]))
    title = f"d1: {TITLE[4:]}"
    moved, cancelled, _ = (site.book(1, f"{h}:00", f"{h}:30") for h in (10, 11, 12))
    site.book(2, "15:00", "16:00")
    address = site.api("u1", "POST", "/me/feeds")[1]["url"]
    first = fetch(site, address)
    site.advance(600)
    assert fetch(site, address).data == first.data
    assert fetch(site, address, headers={"If-None-Match": first.headers["ETag"]}).status_code == 304
    assert max(len(line) for line in first.data.split(b"\r\n")) <= 75
    before = [facts(event) for event in events(first)]
    assert [(e["summary"], e["dtstart"], e["dtend"]) for e in before] == [
        (title, at(f"{hour}:00"), at(f"{hour}:30")) for hour in (10, 11, 12)
    ]

    site.change(1, moved, start="2027-03-30 09:00", end="2027-03-30 11:00")
    site.api("u1", "DELETE", f"/bookings/{cancelled}")
    times = {"dtstart": at("2027-03-30 09:00"), "dtend": at("2027-03-30 11:00")}
    assert [facts(event) for event in events(fetch(site, address))] == [
        before[0] | times | {"sequence": "1"},
        before[1] | {"sequence": "1", "status": "CANCELLED", "summary": f"Cancelled: {title}"},
        before[2],
    ]


def test_an_address_ends_when_it_is_replaced_or_revoked_or_its_owner_leaves(site):
    site.apply(campus())
    pages = site.pages("u1")

    def make():
        return re.search(r'id="secret">([^<]+)', pages.post("/account/feeds").text)[1]

    old, new = make(), make()
    assert (fetch(site, old).status_code, events(fetch(site, new))) == (404, [])
    assert new not in pages.get("/account/feeds").text
    pages.post(re.search(r"/account/feeds/\d+/revoke", pages.get("/account/feeds").text)[0])
    assert fetch(site, new).status_code == 404
    last = make()
    for active in (False, True):
        site.api("root", "PATCH", "/users/2", active=active)
        assert fetch(site, last).status_code == 404


def test_a_class_s_feed_has_one_event_a_date_for_those_who_belong(site):
    site.apply(school())
    close_site(site, "2027-03-16", "Holiday")
    book_class(site, name=TITLE, last_day="2027-03-23", head_start=10)
    assert site.api("u1", "POST", "/classes/1/feed")[0] == 404
    pages = site.pages("s01")
    assert "Calendar feed" in pages.get("/classes/1").text
    address = re.search(r'id="secret">([^<]+)', pages.post("/account/feeds", course_id=1).text)[1]
    before = [facts(event) for event in events(fetch(site, address))]
    bells = [(TITLE, at(f"2027-03-{day:02} 09:00")) for day in (2, 9, 23)]
    assert [(event["summary"], event["dtstart"]) for event in before] == bells
    for username in ("t1", "s02"):
        own = events(fetch(site, site.api(username, "POST", "/me/feeds")[1]["url"]))
        assert [(event.summary.value, event.dtstart.value) for event in own] == bells

    assert site.api("t1", "PATCH", "/dates/1", start="10:00", end="12:00")[0] == 200
    site.api("t1", "DELETE", "/dates/2")
    times = {"dtstart": at("2027-03-02 10:00"), "dtend": at("2027-03-02 12:00")}
    assert [facts(event) for event in events(fetch(site, address))] == [
        before[0] | times | {"sequence": "1"},
        before[1] | {"sequence": "1", "status": "CANCELLED", "summary": f"Cancelled: {TITLE}"},
        before[2],
    ]
    assert site.api("t1", "DELETE", "/classes/1")[0] == 200
    site.work()
    assert fetch(site, address).status_code == 404


def test_a_floating_booking_is_tentative_until_fixed_and_each_move_is_a_new_version(site):
    site.apply(campus())
    site.book(2, "10:00", "11:00", finish_by=at("20:00").isoformat())
    address = site.api("u2", "POST", "/me/feeds")[1]["url"]

    def seen():
        (event,) = map(facts, events(fetch(site, address)))
        return event["sequence"], event["status"], event["summary"], event["dtstart"]

    assert seen() == ("0", "TENTATIVE", "Tentative: d2: A40-48Q", at("10:00"))
    site.book(1, "10:00", "12:00")
    assert seen() == ("1", "TENTATIVE", "Tentative: d2: A40-48Q", at("12:00"))
    site.jump("11:00")
    assert seen() == ("2", "CONFIRMED", "d2: A40-48Q", at("12:00"))


def test_a_teacher_s_feed_has_the_dates_of_a_class_that_has_no_students_yet(site):
    site.apply(school(0))
    close_site(site, "2027-03-09", "Holiday")
    book_class(site, group=None, last_day="2027-03-09")
    address = site.api("t1", "POST", "/me/feeds")[1]["url"]
    assert [each.dtstart.value for each in events(fetch(site, address))] == [at("2027-03-02 09:00")]
