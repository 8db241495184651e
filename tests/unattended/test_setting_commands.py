"""Who may give a booking a command, for which desktops, and until when."""

import pytest
from sqlalchemy import select, update

from bookables.db import db, writing
from bookables.models.bookings import Booking
from bookables.models.command_runs import CommandRun
from bookables.models.desktops import Desktop
from bookables.models.hardware import Node
from bookables.models.templates import Template
from bookables.services.bookings import check_ins
from tests.support.forms import take_offer
from tests.support.sites import at, campus, rule
from tests.support.teaching import LIMITS, book_class, school
from tests.support.unattended import allow_commands, give_command

SECRET = "train --token hunter2"
TIMES = {"start": at("10:00").isoformat(), "end": at("12:00").isoformat()}
PATH = "/bookings/1/command"


def with_manager(site):
    document = campus()
    document["users"].append({"username": "boss", "role": "manager"})
    site.apply(document)
    allow_commands(site)


def change_all(site, table, **values):
    with site.app.app_context(), writing():
        db.session.execute(update(table).values(**values))


@pytest.mark.both_databases
def test_it_is_set_changed_and_removed_and_is_stored_in_no_other_table(site):
    with_manager(site)
    site.api("root", "POST", "/webhooks", name="chat", url="https://chat.campus.test/")
    assert site.ask(1, "10:00", "12:00", command="cd a\r\nmake\r\n")[1]["unattended"] is True
    assert site.api("u1", "GET", PATH)[1]["command"] == "cd a\nmake"
    assert [site.api("u1", "DELETE", PATH)[0] for _ in range(2)] == [204, 204]
    assert site.api("u1", "GET", PATH)[0] == 404
    assert site.rows(select(CommandRun.booking_id)) == []

    assert site.api("root", "PUT", PATH, command=SECRET)[1]["state"] == "pending"
    assert site.notices("u1", "changed") == [
        "root set the command of your booking of d1, Mon 1 Mar, 10:00\u201312:00."
    ]
    site.change(1, 1, start="11:00", end="13:00")
    waiting = site.book(2, "11:00", "12:00", wait=True, command="make")
    assert site.api("u2", "GET", f"/bookings/{waiting}/command")[1]["command"] == "make"
    with site.app.app_context():
        holding = [
            table.name
            for table in db.metadata.tables.values()
            if "hunter2" in str(db.session.execute(select(table)).all())
        ]
    assert holding == ["bookings"]

    site.api("u1", "DELETE", "/bookings/1")
    assert site.api("u1", "GET", PATH)[1]["state"] == "not_run"
    assert site.api("u1", "PUT", PATH, command="make")[0] == 409


def test_a_manager_can_book_for_someone_but_not_set_or_read_a_command(site):
    with_manager(site)
    assert site.api("boss", "POST", "/bookings", desktop="d1", command="id", **TIMES)[0] == 403
    assert site.api("boss", "POST", "/bookings", desktop="d1", **TIMES)[0] == 201
    site.api("u1", "PUT", PATH, command=SECRET)

    assert site.api("boss", "PUT", PATH, command=SECRET)[0] == 403
    assert [site.api("boss", method, PATH)[0] for method in ("GET", "DELETE")] == [403, 403]
    boss = site.pages("boss")
    assert boss.get(PATH).status_code == boss.post(f"{PATH}/remove").status_code == 403
    assert "hunter2" not in boss.get("/bookings/1").text + str(site.api("boss", "GET", "/bookings"))
    assert "hunter2" in site.pages("u1").get(PATH).text

    # The desktop's next owner may open its terminal, but this command was never theirs.
    change_all(site, Desktop, owner_id=5)
    assert site.desktop(1)["owner"] == "boss"
    assert site.api("boss", "GET", PATH)[0] == site.api("u1", "GET", PATH)[0] == 403


@pytest.mark.parametrize(
    ("table", "values", "cause"),
    [
        (Node, {"uri": "simulated"}, "Its node is simulated"),
        (Node, {"uri": "qemu+tls://node.campus.test/system"}, "Its node, node-1, has no host"),
        (Template, {"network": None}, "It has no network"),
        (Template, {"system": "windows"}, "The site does not log in to Windows"),
    ],
)
def test_it_is_refused_with_the_cause_where_it_cannot_run(site, table, values, cause):
    with_manager(site)
    change_all(site, table, **values)
    status, body = site.ask(1, "10:00", "12:00", command="make")
    assert status == 422
    assert f"d1 cannot run a command. {cause}" in str(body["fields"]["command"])
    assert site.api("u1", "GET", "/bookings")[1]["items"] == []


def test_bad_text_is_refused_and_the_command_stays(site):
    with_manager(site)
    site.book(1, "10:00", "12:00", command="make")
    for bad in ("a\0b", "\x1b[A", "\ud800", "x" * 8001, " \r\n", 5):
        assert site.api("u1", "PUT", PATH, command=bad)[0] == 422, bad
    assert site.api("u1", "GET", PATH)[1]["command"] == "make"


def test_a_form_that_was_left_open_changes_nothing_once_the_booking_has_begun(site):
    site.apply(campus())
    site.book(1, "08:00", "12:00")
    site.work()
    allow_commands(site)
    page = site.pages("u1").post(PATH, command=SECRET)
    assert "This booking has begun" in page.text
    assert SECRET in page.text
    assert site.api("u1", "GET", PATH)[0] == 404


def test_a_seat_of_a_class_takes_none(site):
    site.apply(school(1))
    book_class(site)
    allow_commands(site)
    status, body = site.api("root", "PUT", PATH, command="make")
    assert (status, "part of a class" in body["detail"]) == (409, True)


def test_no_show_release_spares_floating_bookings_and_those_with_a_command(site):
    site.apply(campus(profile="A40-4Q", rules=[rule(no_show_minutes=15, **LIMITS)]))
    plain = site.book(1, "10:00", "12:00")
    floating = site.book(2, "10:00", "12:00", finish_by=at("18:00").isoformat())
    give_command(site, unattended := site.book(3, "10:00", "12:00"), "make")
    with site.app.app_context():
        deadlines = [
            check_ins.deadline(db.session.get_one(Booking, key))
            for key in (plain, floating, unattended)
        ]
    assert deadlines == [at("10:15"), None, None]
    site.jump("10:00")
    site.jump("10:20")
    assert (site.state(plain), site.state(floating)) == ("finished", "active")


@pytest.mark.parametrize(("username", "kept"), [("u1", SECRET), ("boss", None)])
def test_another_time_for_a_waiting_booking_keeps_a_command_that_one_may_read(site, username, kept):
    with_manager(site)
    site.book(2, "10:00", "12:00")
    waiting = site.book(1, "10:00", "12:00", wait=True, command=SECRET)
    pages = site.pages(username)
    buttons = pages.get(f"/bookings/{waiting}").text.partition("Book another time")[2]

    take_offer(pages, f'<div class="offers">{buttons}', "12:00–14:00")

    new = select(Booking.command).where(Booking.starts_at == at("12:00"), Booking.id > waiting)
    assert site.rows(new) == [kept]
