"""A class's people, its day, and its end."""

from sqlalchemy import select

from bookables.core.lifecycle import BookingState
from bookables.models.bookings import Booking
from bookables.services.desktops import visitors
from bookables.services.people import users
from tests.support.sites import at, rule
from tests.support.teaching import (
    book_class,
    dates,
    preview_class,
    school,
    seats,
    states,
    students,
)


def homework(site, start, end):
    times = {"start": at(start).isoformat(), "end": at(end).isoformat()}
    return site.api("s01", "POST", "/bookings", desktop="cad-s01", **times)


def test_seats_come_under_the_teachers_rule_and_homework_under_ones_own(site):
    site.apply(school(teaching={"max_items": 2, "weekly_hours": 1}))
    assert {(one["fit"], one["short_by"]) for one in preview_class(site)} == {("short", 1)}
    site.apply({"rules": [rule("teaching", max_items=3), rule(weekly_hours=1)]})
    book_class(site)
    assert site.api("s01", "GET", "/bookings/1")[1]["priority"] == 500
    assert site.api("s01", "PATCH", "/bookings/1", end=at("2027-03-02 15:00").isoformat())[0] == 409

    status, own = homework(site, "2027-03-02 15:00", "2027-03-02 16:00")
    assert (status, own["priority"]) == (201, 1)
    assert homework(site, "2027-03-03 15:00", "2027-03-03 16:00")[1]["code"] == "quota"
    clash = site.api("t1", "PATCH", "/dates/1?dry_run=true", start="14:00", end="16:00")[1]
    assert clash["dates"][0]["detail"].startswith("cad-s01 is booked for homework")


def test_newcomers_get_seats_without_notice(site):
    site.apply(school(30, profile="A40-4Q", cards=3, people=0))
    book_class(site, profile="A40-4Q", last_day="2027-03-09")
    site.apply({"users": students(31, 32), "rules": [rule("teaching", forbid_time=3000)]})
    pages = site.pages("t1")
    assert "32 people for 30 seats" in pages.get("/classes/1").text
    assert states(site).count("no_seat") == 2
    assert "s31, s32" in pages.get("/classes/1/seats").text
    added = site.api("t1", "POST", "/classes/1/seats", displace=False)[1]
    assert [one["done"] for one in added["dates"]] == [True, True]
    assert [one["seats"] for one in dates(site)] == [32, 32]
    assert "people for" not in pages.get("/classes/1").text


def test_a_desktop_that_is_rebuilt_during_the_class_keeps_its_seat(site):
    site.apply(school())
    book_class(site)
    site.jump("2027-03-02 09:00")
    before, devices = seats(site), site.devices()
    assert site.api("t1", "POST", f"/classes/1/reset?desktop_id={site.row_id('cad-s02')}")[0] == 202
    assert states(site) == ["running", "creating", "running"]
    assert site.api("t1", "POST", f"/classes/1/reset?desktop_id={site.row_id('d1')}")[0] == 404
    site.run_until("2027-03-02 09:00:10")
    assert (seats(site), site.devices()) == (before, devices)
    assert len(site.api("s02", "GET", "/desktops/cad-s02")[1]["gpus"]) == 1
    assert [len(site.notices(name, "reset")) for name in ("s01", "s02")] == [0, 1]


def test_a_head_start_is_booked_time_and_staggers_the_boots(site):
    site.apply(school())
    book_class(site, head_start=10)
    assert site.api("s01", "GET", "/bookings/1")[1]["start"] == at("2027-03-02 08:50").isoformat()
    for moment, up in [("08:49:50", 0), ("08:50", 1), ("08:50:21", 2), ("08:50:41", 3)]:
        site.jump(f"2027-03-02 {moment}")
        assert states(site).count("running") == up, moment


def test_the_teacher_stops_starts_and_extends_all_and_sees_what_failed(site):
    site.apply(school())
    book_class(site, co_teachers=["t2"])
    later = [site.book(number, "2027-03-02 11:30", "2027-03-02 13:00") for number in (1, 2)]
    site.work()
    site.controls().fail_start(site.api("s02", "GET", "/desktops/cad-s02")[1]["uuid"])
    site.jump("2027-03-02 09:00")
    assert [bool(seat["problem"]) for seat in seats(site).values()] == [False, True, False]
    site.jump("2027-03-02 09:01")

    for wish, state in [("stop", "stopped"), ("start", "running")]:
        assert site.api("t2", "POST", f"/dates/1/{wish}")[0] == 202
        site.work()
        assert states(site) == [state] * 3
    assert site.api("s01", "POST", "/dates/1/stop")[0] == 403

    assert site.api("t2", "POST", "/dates/1/extend", minutes=30)[0] == 200
    assert site.api("t2", "POST", "/dates/1/extend", minutes=30)[1]["displaces"] == 1
    assert site.api("t2", "POST", "/dates/1/extend", minutes=30, displace=True)[0] == 200
    assert [site.state(booking) for booking in later] == ["confirmed", "displaced"]
    site.jump("2027-03-02 11:50")
    assert states(site) == ["running"] * 3
    site.jump("2027-03-02 12:00")
    assert states(site) == ["finished"] * 3


def test_a_teacher_may_watch_during_the_class_and_not_during_homework(site):
    site.apply(school())
    book_class(site)
    homework(site, "2027-03-02 15:00", "2027-03-02 16:00")
    desktop_id = site.row_id("cad-s01")

    def may_watch(username):
        with site.app.app_context():
            return visitors.in_class_of(users.get_user(username), desktop_id) is not None

    site.jump("2027-03-02 09:00")
    assert [may_watch(name) for name in ("t1", "t2", "s02")] == [True, False, False]
    site.jump("2027-03-02 11:00")
    site.jump("2027-03-02 15:00")
    assert site.api("s01", "GET", "/desktops/cad-s01")[1]["state"] == "running"
    assert not may_watch("t1")


def test_the_check_alerts_teachers_and_admins_once_for_each_problem(site):
    site.apply(school())
    book_class(site, co_teachers=["t2"], first_day="2027-03-09")
    site.work()
    site.jump("2027-03-08 09:00")
    assert "every seat can start" in site.pages("t1").get("/dates/1").text
    assert site.notices("t1", "failure") == []

    site.controls().undefine(site.api("s02", "GET", "/desktops/cad-s02")[1]["uuid"])
    for moment in ("07:00", "07:01", "07:05"):
        site.jump(f"2027-03-09 {moment}")
    for username in ("t1", "t2", "root"):
        (alert,) = site.notices(username, "failure")
        assert "1 seat may not start. cad-s02: The virtual machine no longer exists" in alert

    site.controls().set_unreachable(True)
    for moment in ("08:40", "08:41"):
        site.jump(f"2027-03-09 {moment}")
    _, alert = site.notices("t1", "failure")
    assert "3 seats may not start" in alert
    assert "node-1 is not answering" in alert


def test_the_check_names_a_card_that_is_out_of_service_until_it_is_back(site):
    site.apply(school())
    book_class(site, first_day="2027-03-09")
    site.jump("2027-03-08 09:00")
    foreign = site.controls().add_foreign_device(site.cards()[0].uid, "A40-4Q")
    domain = site.controls().hold_device("theirs", foreign)
    for moment in ("07:00", "07:01", "07:05"):
        site.jump(f"2027-03-09 {moment}")

    cause = "NVIDIA A40 #0 on node-1 is out of service. Blocked by A40-4Q"
    for username in ("t1", "root"):
        (alert,) = site.notices(username, "failure")
        assert f"3 seats may not start. cad-s01, cad-s02, cad-s03: {cause}" in alert
    assert [cause in seat["problem"] for seat in seats(site).values()] == [True] * 3

    site.controls().undefine(domain)
    with site.host() as host:
        host.remove_device(foreign)
    site.jump("2027-03-09 07:10")
    assert [seat["problem"] for seat in seats(site).values()] == [None] * 3


def test_a_teacher_who_leaves_hands_over_or_releases_after_a_preview(site):
    site.apply(school())
    book_class(site, co_teachers=["t2"])
    site.jump("2027-03-02 09:00")
    site.jump("2027-03-02 11:00")
    pages = site.pages("root")
    with site.app.app_context():
        first, second = (f"/admin/people/{users.get_user(n).id}/deactivate" for n in ("t1", "t2"))

    assert "6 bookings</span> will stand" in pages.post(first).text
    assert site.api("t2", "GET", "/classes/1")[1]["teacher"] == "t1"
    pages.confirm(first)
    assert site.api("t2", "GET", "/classes/1")[1]["teacher"] == "t2"
    assert site.api("t2", "PATCH", "/dates/2", start="10:00", end="12:00")[0] == 200

    assert "6 bookings</span> will be cancelled" in pages.post(second).text
    assert [one["state"] for one in dates(site)] == ["finished", "confirmed", "confirmed"]
    pages.confirm(second)
    assert [one["state"] for one in dates(site)] == ["finished", "cancelled", "cancelled"]
    assert len(site.notices("s01", "cancelled")) == 1
    for path in ("/classes/1", "/dates/1", "/dates/2", "/bookings/1"):
        assert pages.get(path).status_code == 200


def test_deleting_a_classs_rule_profile_and_group_shows_the_effect_and_keeps_history(site):
    site.apply(school())
    book_class(site)
    site.jump("2027-03-02 09:00")
    site.jump("2027-03-02 11:00")
    pages = site.pages("root")
    assert "from “teaching” to “default”" in pages.post("/admin/priorities/3/delete").text
    pages.confirm("/admin/priorities/3/delete")
    assert [one["seats"] for one in dates(site)] == [3, 3, 3]

    shown = site.api("root", "PATCH", "/cards/1?dry_run=true", profiles=[])[1]
    assert [effect["outcome"] for effect in shown["effects"]] == ["displaced"] * 6
    site.api("root", "PATCH", "/cards/1", profiles=[])
    (told,) = site.notices("t1", "displaced")
    assert told.startswith("CAD has lost 6 seats, the first on Tue 9 Mar")
    assert site.api("root", "DELETE", "/groups/1")[0] == 204
    assert [one["state"] for one in dates(site)] == ["finished", "displaced", "displaced"]
    for path in ("/classes", "/classes/1", "/classes/1/people", "/dates/1", "/dates/2"):
        assert pages.get(path).status_code == 200
    assert "teaching" in pages.get("/bookings/1").text


def test_the_end_of_term_deletes_the_desktops_and_keeps_the_history(site):
    site.apply(school(people=0))
    book_class(site)
    homework(site, "2027-03-03 15:00", "2027-03-03 16:00")
    site.jump("2027-03-02 09:00")
    pages = site.pages("t1")
    assert "delete 3 desktops?" in pages.post("/classes/1/delete").text
    assert "The term ended" in pages.confirm("/classes/1/delete").text
    site.work()
    with site.host() as host:
        assert (host.inventory().domains, site.devices()) == ((), [])
    assert set(site.rows(select(Booking.state))) == {BookingState.FINISHED, BookingState.CANCELLED}
    assert pages.get("/dates/1").status_code == 200
    assert site.api("t1", "POST", "/classes/1/seats", displace=False)[0] == 409


def test_a_page_books_only_what_its_preview_showed(site):
    site.apply(school())
    book_class(site, last_day="2027-03-02")
    pages = site.pages("t1")
    form = {"weekdays": "wed", "first_day": "2027-03-03", "last_day": "2027-03-10"}
    form |= {"start": "09:00", "end": "11:00", "take": ["2027-03-03:0", "2027-03-10:0"]}
    seal = pages.post("/classes/1/dates", **form).text.split('name="confirmed" value="')[1][:64]

    edited = pages.post("/classes/1/dates", **form | {"end": "12:00"}, confirmed=seal)
    assert "here is a new preview" in edited.text
    held = [site.book(number, "2027-03-10 09:00", "2027-03-10 10:00") for number in (1, 2)]
    done = pages.post("/classes/1/dates", **form, confirmed=seal).text
    assert "Booked 1 date." in done
    assert "Wed 10 Mar has changed since the preview" in done
    assert [site.state(booking) for booking in held] == ["confirmed"] * 2

    held.append(site.book(3, "2027-03-10 09:00", "2027-03-10 10:00"))
    again = pages.post("/classes/1/dates", **form | {"take": "2027-03-10:1"}, confirmed=seal).text
    assert "Nothing was saved. There is room only by displacing up to 2" in again
    assert [site.state(booking) for booking in held] == ["confirmed"] * 3
