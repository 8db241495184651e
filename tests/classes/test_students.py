"""Teachers choose their own students, and that gives nobody anything outside the class."""

import io
import re
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from sqlalchemy import select

from bookables import clock
from bookables.db import writing
from bookables.models.notices_and_events import Event
from bookables.models.people import memberships
from bookables.services.admin.leavers import erasing
from bookables.services.people import users
from tests.support.admin_api import admin
from tests.support.sites import PASSWORD, at, rule
from tests.support.teaching import (
    add_students,
    book_class,
    dates,
    join,
    make_link,
    remove_students,
    school,
    seats,
    states,
    students,
)

GRADEBOOK = """Student,ID,SIS User ID,SIS Login ID,Section,Essay (7)
    Points Possible,,,,,20.00
"Puig, Núria",11,0007,npuig,DES2,
"Soler, Pau",12,0008,psoler,DES2,
"""
NURIA = {"username": "npuig", "name": "Núria Puig", "email": "Nuria@campus.test"}


def people(site):
    found = site.api("t1", "GET", "/classes/1/people")[1]["items"]
    return [each["username"] for each in found if each["is_member"] and not each["removed"]]


def confirm(pages, path, preview, **fields):
    seal = re.search(r'name="confirmed" value="(\w+)"', preview.text)[1]
    ticked = re.findall(r'name="take" value="([^"]+)"\s+checked', preview.text)
    return pages.post(path, confirmed=seal, take=ticked, **fields)


def test_a_teacher_adds_students_after_a_preview_of_who_is_unknown_and_what_is_lacking(site):
    site.apply(school(2, people=6))
    shared = [{"username": name, "email": "desk@campus.test"} for name in ("a", "b")]
    site.apply({"users": [NURIA, *shared]})
    book_class(site, last_day="2027-03-09")
    exam = rule("exam", priority=900, share={"users": ["u1"]}, forbid_time=0)
    site.apply({"rules": [exam, rule("teaching", forbid_time=30_000)]})
    site.book(1, "2027-03-09 09:00", "2027-03-09 11:00")
    admin(site, "PATCH", f"/users/{user_id(site, 'u3')}", active=False)
    with site.app.app_context(), writing():
        users.get_user("u4").erased_at = clock.now()
    listed = ["nuria@CAMPUS.test", "npuig", "U2", "s01", "t1", "u3", "u4", "x", "desk@campus.test"]

    shown = add_students(site, *listed, query="?dry_run=true")[1]
    assert (shown["changed"], shown["unchanged"]) == (["npuig", "u2"], ["s01", "t1"])
    assert (shown["unknown"], shown["ambiguous"]) == (["u3", "u4", "x"], ["desk@campus.test"])
    assert [(one["fit"], one["short_by"]) for one in shown["dates"]] == [("fits", 0), ("short", 1)]
    assert people(site) == ["s01", "s02"]

    assert [one["done"] for one in add_students(site, *listed)[1]["dates"]] == [True, False]
    assert [one["seats"] for one in dates(site)] == [4, 2]
    booking = site.api("npuig", "GET", f"/bookings/{seats(site)['npuig']['booking_id']}")[1]
    assert booking["priority"] == 500
    assert "Teacher 1 added you to CAD" in site.notices("npuig", "confirmed")[0]
    assert add_students(site, *listed)[1]["changed"] == []
    assert add_students(site, "u5", "u6")[0] == 409
    assert people(site) == ["npuig", "s01", "s02", "u2"]


def user_id(site, username):
    with site.app.app_context():
        return users.get_user(username).id


@pytest.mark.parametrize("way", ["added", "link"])
def test_a_class_gives_nobody_a_group_rule_resource_template_or_pool(site, way):
    site.apply(school(1, people=0))
    inside = {"groups": ["cad"], "roles": ["teacher"]}
    site.apply(
        {
            "users": [{"username": "guest"}],
            "resources": [{"profile": "A40-12Q", "share": inside}],
            "rules": [rule("cad", priority=50, share={"groups": ["cad"]})],
        }
    )
    template = admin(site, "GET", "/templates")["items"][0]
    admin(site, "PATCH", f"/templates/{template['id']}", share=inside)
    book_class(site, last_day="2027-03-02")

    def rights():
        limits = admin(site, "GET", f"/users/{user_id(site, 'guest')}/limits")
        own = [site.api("guest", "GET", path) for path in ("/templates", "/resources")]
        return site.rows(select(memberships.c.user_id)), limits, own

    before = rights()
    if way == "added":
        add_students(site, "guest")
    else:
        join(site, "guest", make_link(site))
    assert seats(site)["guest"]["state"] == "confirmed"
    assert rights() == before

    def homework(name):
        times = {"start": at("2027-03-03 15:00"), "end": at("2027-03-03 16:00")}
        body = {key: moment.isoformat() for key, moment in times.items()}
        return site.api(name, "POST", "/bookings", desktop=f"cad-{name}", **body)

    assert (homework("s01")[1]["priority"], homework("guest")[1]["code"]) == (50, "no_rule")
    own = {"name": "mine", "template": template["name"], "profile": "A40-12Q"}
    assert site.api("guest", "POST", "/desktops", **own)[0] == 422

    site.apply({"resources": [{"profile": "A40-12Q", "share": {"everyone": True}}]})
    status, booked = homework("guest")
    assert (status, booked["priority"]) == (201, 1)
    site.api("guest", "DELETE", f"/bookings/{booked['id']}")
    pool = admin(site, "POST", "/pools", name="Lab", share=inside)
    admin(site, "PATCH", "/cards/1", pool_id=pool["id"])
    assert homework("guest")[0] == 409


def test_additions_and_removals_outlast_changes_of_the_group(site):
    site.apply(school())
    book_class(site, last_day="2027-03-02")
    site.apply({"users": students(4, 4)})
    add_students(site, "u1", "s01")
    assert remove_students(site, "s02", "s04", "u2")[1]["changed"] == ["s02", "s04"]
    assert admin(site, "GET", "/groups")["items"][0]["members"] == 4

    everyone = ["s01", "s02", "s04", "u1"]
    for wish in ("remove", "add", "remove"):
        admin(site, "PATCH", "/groups/1/members", **{wish: everyone})
        site.api("t1", "POST", "/classes/1/seats", displace=False)
        assert people(site) == list(seats(site)) == ["s01", "s03", "u1"]
    admin(site, "DELETE", "/groups/1")
    assert people(site) == ["s01", "u1"]


def test_a_removed_student_frees_their_seat_is_told_and_gets_their_desktop_back(site):
    site.apply(school(4))
    book_class(site, last_day="2027-03-02")
    site.work()
    times = {"start": at("2027-03-02 09:00").isoformat(), "end": at("2027-03-02 10:00").isoformat()}
    waiting = site.api("u1", "POST", "/bookings", desktop="d1", wait=True, **times)[1]
    desktop, secret = site.row_id("cad-s01"), make_link(site)

    site.pages("t1").post("/classes/1/people/remove", username="s01")
    site.work()
    assert site.state(waiting["id"]) == "confirmed"
    assert "cad-s01 and its files are kept until" in site.notices("s01", "class")[0]
    assert site.api("s01", "GET", "/classes/1")[0] == 404
    assert "Only its teacher can add you back" in join(site, "s01", secret)[1]["detail"]

    site.api("u1", "DELETE", f"/bookings/{waiting['id']}")
    add_students(site, "s01")
    assert (seats(site)["s01"]["state"], site.row_id("cad-s01")) == ("confirmed", desktop)
    site.work()
    site.jump("2027-03-02 09:00")
    assert states(site) == ["running"] * 4


def test_a_removed_student_no_longer_waits_for_a_displaced_seat(site):
    site.apply(school(4))
    site.apply({"rules": [rule("exam", priority=900, share={"users": ["u1"]}, forbid_time=0)]})
    book_class(site, last_day="2027-03-02")
    times = {"start": at("2027-03-02 09:00").isoformat(), "end": at("2027-03-02 10:00").isoformat()}
    site.api("u1", "POST", "/bookings", desktop="d1", displace=True, **times)
    (lost,) = (seat for seat in seats(site).values() if seat["state"] == "displaced")
    remove_students(site, lost["username"])
    assert (site.state(lost["booking_id"]), states(site)) == ("cancelled", ["confirmed"] * 3)


def test_a_removed_student_cannot_return_with_a_desktop_that_they_deleted_before(site):
    site.apply(school(0))
    book_class(site, group=None, students=["u1"], last_day="2027-03-02")
    site.work()
    first = site.row_id("cad-u1")
    site.api("u1", "DELETE", "/desktops/cad-u1")
    site.work()
    add_students(site, "u1")
    remove_students(site, "u1")
    site.work()
    assert site.api("u1", "POST", f"/deleted-desktops/{first}/bring-back")[0] == 404
    assert people(site) == []


def test_a_removal_names_a_deactivated_person_only_if_they_are_in_the_class(site):
    site.apply(school(1))
    book_class(site, last_day="2027-03-02")
    for name in ("s01", "u1"):
        admin(site, "PATCH", f"/users/{user_id(site, name)}", active=False)
    done = remove_students(site, "s01", "u1")[1]
    assert (done["changed"], done["unchanged"], done["unknown"]) == (["s01"], [], ["u1"])


@pytest.mark.parametrize("way", ["removed", "deactivated", "erased"])
def test_the_dates_of_a_class_outlast_its_only_student(site, way):
    site.apply(school(0))
    book_class(site, group=None, students=["u1"], last_day="2027-03-09")
    if way == "removed":
        remove_students(site, "u1")
    elif way == "deactivated":
        admin(site, "PATCH", f"/users/{user_id(site, 'u1')}", active=False)
    else:
        with site.app.app_context():
            erasing.erase(users.get_user("root"), users.get_user("u1").id)
    assert site.api("t1", "DELETE", "/dates/2")[0] in (200, 204)
    assert [one["state"] for one in dates(site)] == ["empty", "cancelled"]
    add_students(site, "u2")
    assert [one["seats"] for one in dates(site)] == [1, 0]


def test_a_class_without_a_group_fills_through_its_link(site):
    site.apply(school(0, teaching={"forbid_time": 600}))
    soon = {"weekdays": ["mon"], "first_day": "2027-03-01", "last_day": "2027-03-08"}
    made = book_class(site, group=None, **soon)
    assert [one["fit"] for one in made] == ["refused", "fits"]
    assert [one["state"] for one in dates(site)] == ["skipped", "empty"]
    again = site.api("t1", "POST", "/classes/1/series", **soon, start="10:00", end="12:00")
    assert again[0] == 409
    secret = make_link(site, seats=2)

    site.give_password("u1")
    visitor = site.visitor()
    sign_in = visitor.get(f"/join/{secret}").request.full_path
    assert "Join as u1" in visitor.post(sign_in, username="u1", password=PASSWORD).text
    assert people(site) == []
    assert "You have joined CAD" in visitor.post(f"/join/{secret}").text
    assert "already in this class" in visitor.post(f"/join/{secret}").text
    assert [one["seats"] for one in dates(site)] == [0, 1]

    replaced = make_link(site, seats=2, replace=True)
    assert [join(site, "u2", each)[0] for each in (secret, replaced)] == [404, 200]
    assert "admits nobody else" in site.notices("t1", "class")[0]
    assert "is full" in join(site, "u3", replaced)[1]["detail"]
    assert make_link(site, seats=3) == replaced
    assert site.api("u1", "GET", "/classes/1/join-link")[0] == 403
    site.api("t1", "DELETE", "/classes/1/join-link")
    assert join(site, "u3", replaced)[0] == 404
    last = make_link(site)
    assert not any(each in str(site.rows(select(Event.text))) for each in (secret, replaced, last))
    site.api("t1", "DELETE", "/classes/1")
    assert join(site, "u3", last)[0] == 404


def test_joining_displaces_nobody_and_the_teacher_hears_of_dates_without_a_seat(site):
    site.apply(school(3))
    book_class(site, last_day="2027-03-09")
    held, secret = site.book(1, "2027-03-09 09:00", "2027-03-09 11:00"), make_link(site)
    assert [one["done"] for one in join(site, "u2", secret)[1]["dates"]] == [True, False]
    assert site.state(held) == "confirmed"
    assert site.notices("t1", "class") == ["u2 joined CAD, but got no seat on 1 date."]
    assert join(site, "u3", secret)[0] == 409
    assert "u3" not in people(site)


@pytest.mark.both_databases
def test_only_one_of_those_who_race_for_the_last_seat_gets_it(site):
    site.apply(school(1))
    book_class(site, last_day="2027-03-02")
    secret, racers = make_link(site, seats=2), ["u1", "u2", "u3", "u1"]
    start = Barrier(len(racers))
    for name in racers:
        site.token(name)

    def race(name):
        start.wait()
        return join(site, name, secret)[0]

    with ThreadPoolExecutor(len(racers)) as pool:
        assert sorted(pool.map(race, racers)) == [200, 409, 409, 409]
    assert (len(people(site)), dates(site)[0]["seats"]) == (2, 2)


def test_a_search_shows_a_teacher_only_a_few_close_matches(site):
    site.apply(school(0))
    namesakes = [{"username": f"p{n}", "name": f"Marta Vila{n}"} for n in range(9)]
    site.apply({"users": [NURIA, *namesakes]})

    def found(text):
        answer = site.api("t1", "GET", f"/people/search?q={text}")[1]
        return [each["username"] for each in answer["items"]]

    assert found("puig nuri") == found("nuria@campus.test") == ["npuig"]
    assert (found("marta vila3"), found("p3")) == (["p3"], ["p3"])
    assert [found(text) for text in ("marta", "nu", "campus.test", "%25%25%25")] == [[]] * 4
    assert site.api("u1", "GET", "/people/search?q=puig")[0] == 403


def test_a_list_comes_from_a_gradebook_a_chosen_column_or_a_pasted_table(site):
    site.apply(school(1))
    site.apply({"users": [NURIA]})
    book_class(site, last_day="2027-03-02")
    pages, path = site.pages("t1"), "/classes/1/students/add"

    def upload(text):
        return pages.post(f"{path}/file", file=(io.BytesIO(text.encode()), "list.csv"))

    shown = upload(GRADEBOOK)
    assert all(each in shown.text for each in ("1 to add", "Núria Puig", "1 unknown", "psoler"))
    assert "1 to add" in pages.post(path, people=GRADEBOOK).text
    assert "Added 1 student." in confirm(pages, path, shown, people="npuig\r\npsoler").text

    asked = upload("Seat,Handle\n1,u1\n2,u2\n")
    assert "Which column holds" in asked.text
    assert "2 to add" in pages.get(f"{asked.request.full_path}&column=2").text
    assert "2 to add" in upload("u1\nu2\n").text
    assert "The file is empty." in upload("").text

    path = "/classes/1/students/remove"
    listed = "Puig, Núria <nuria@campus.test>\nu1"
    shown = pages.post(path, people=listed)
    assert "here is a new preview" in confirm(pages, path, shown, people="s01").text
    assert "Removed 1 student" in confirm(pages, path, shown, people=listed).text
    assert people(site) == ["s01"]

    headers = {"Authorization": f"Bearer {site.token('t1')}"}
    sent = pages.client.post(
        "/api/v1/classes/1/students/import",
        data="login,email\nx,nuria@campus.test\n",
        headers=headers,
    )
    assert (sent.json["changed"], people(site)) == (["npuig"], ["npuig", "s01"])
