"""Exporting a person's data, and erasing them."""

import json
import re

import pytest
from sqlalchemy import select, update

from bookables.db import Base, db, writing
from bookables.models.bookings import GpuSession
from bookables.models.class_transfers import ClassTransfer, TransferKind
from bookables.models.command_runs import CommandRun
from bookables.models.notices_and_events import Event, Notice
from bookables.models.people import Identity, OtherUsername, User
from bookables.models.templates import Template
from bookables.services.admin.leavers import tables
from bookables.services.admin.leavers.names import Redactor
from bookables.services.base import uploads
from bookables.services.people import users
from tests.support.disks import files_of, finished, ok
from tests.support.filled import all_rows
from tests.support.forms import error_beside
from tests.support.sites import at, campus
from tests.support.teaching import book_class, school, tuesdays
from tests.support.unattended import give_command

# Every detail of the leaver has this in it, in some letter case.
MARK = "quokk"
LEAVER = {"username": "quokka", "name": "Zoë Quokkanen", "email": "z.quokk@campus.test"}


def id_of(site, username):
    return site.rows(select(User.id).filter_by(username=username))[0]


def traces(site):
    rows = all_rows(site).items()
    return [(name, row) for name, some in rows for row in some if MARK in str(row).lower()]


def live_a_little(site):
    """A student with a past, a running session, a class, a series and a deleted desktop."""
    site.apply(school(cards=2))
    site.apply({"users": [LEAVER | {"name": "Zoë Quokkala", "groups": ["cad"]}]})
    leaver, names = id_of(site, "quokka"), ("Quokkwork", "Quokkold")
    ok(site.api("root", "PATCH", f"/users/{leaver}", name=LEAVER["name"]))
    owned = [{"name": name, "owner": "quokka", "profile": "A40-12Q"} for name in names]
    rule = {"name": "own", "forbid_time": 0, "max_time": 600, "share": {"users": ["quokka"]}}
    site.apply({"desktops": owned, "rules": [rule]})
    site.work()
    uuids = [ok(site.api("root", "GET", f"/desktops/{name}"))["uuid"] for name in names]
    ok(site.api("quokka", "POST", "/desktops/Quokkwork/restore-points", name="quokk draft"))
    finished(site, "Quokkwork")
    ok(site.api("quokka", "DELETE", "/desktops/Quokkold"))
    ok(site.api("quokka", "POST", "/me/feeds"))
    ok(site.api("quokka", "POST", "/me/tokens", label="quokk laptop"))
    ok(site.api("root", "POST", "/invitations/links", usernames=["quokka"]))
    evenings = tuesdays(start="18:00", end="19:00")
    ok(site.api("quokka", "POST", "/desktops/Quokkwork/series", **evenings))
    book_class(site)
    site.visitor().post("/login", username="quokka", password="wrong")
    for start, end in (("09:00", "10:00"), ("11:00", "13:00")):
        times = {"start": at(start).isoformat(), "end": at(end).isoformat()}
        booking = site.api("root", "POST", "/bookings", desktop="Quokkwork", **times)
        site.jump(start)
        site.jump(start.replace(":00", ":30"))
    give_command(site, ok(booking)["id"], "python quokk.py")
    with site.app.app_context(), writing():
        user = users.get_user("quokka")
        user.ssh_keys = ["ssh-ed25519 AAAA quokk@home"]
        user.identity = Identity(issuer="ldap", subject="uid-quokk")
        user.identity.other_usernames = [OtherUsername(username="zquokk")]
        db.session.execute(update(CommandRun).values(output="Hello, Quokk"))
        uploads.keep(user, "roster", "quokk.csv", b"quokk", {})
        results = [{"person": name, "outcome": "done"} for name in (user.name, "s01")]
        shared = {"kind": TransferKind.HAND_OUT, "path": "a", "started_at": site.now}
        teacher = users.get_user("t1")
        db.session.add(ClassTransfer(meeting_id=1, actor=teacher, results=results, **shared))
    return leaver, uuids


def test_every_column_that_refers_to_users_is_classified(site):
    referring = {
        str(key.parent)
        for table in Base.metadata.sorted_tables
        for key in table.foreign_keys
        if key.column.table in (User.__table__, Identity.__table__)
    }
    classified = [*tables.DELETED, *tables.CLEARED, *tables.KEPT]

    assert sorted(f"{c.table.name}.{c.key}" for c in classified) == sorted(referring)


@pytest.mark.both_databases
def test_a_student_is_exported_and_then_erased_but_for_their_hours(site):
    leaver, uuids = live_a_little(site)
    root, page = site.pages("root"), f"/admin/people/{leaver}"

    exported = root.get(f"{page}/personal-data").json
    assert exported["account"].items() >= LEAVER.items()
    assert [row["output"] for row in exported["commands"]] == ["Hello, Quokk"]
    assert {row["name"] for row in exported["desktops"]} > {"Quokkwork", "Quokkold"}
    assert exported["notices"][-1]["text"].startswith("(someone else) booked Quokkwork")
    (handed,) = exported["class_transfer_results"]
    assert (handed["kind"], handed["path"], handed["outcome"]) == ("hand_out", "a", "done")
    rows = all_rows(site)
    secrets = [row["digest"] for name in ("api_tokens", "feeds") for row in rows[name]]
    secrets += [row["guest_password"] for row in rows["desktops"]]
    assert [x for x in (*secrets, "root", "Teacher 1", "s01") if x in json.dumps(exported)] == []
    assert ok(site.api("root", "GET", f"/users/{leaver}/personal-data")).keys() == exported.keys()

    assert "Quokkold, Quokkwork" in root.get(f"{page}/erase").text
    assert error_beside(root.post(f"{page}/erase", confirmation="s01"), "confirmation")
    stale = root.post(f"{page}/erase", confirmation="quokka", reviewed="another preview")
    assert "The effect has changed" in stale.text
    assert all(files_of(site, uuid) for uuid in uuids)
    seal = re.search(r'name="reviewed" value="(\w+)"', stale.text)[1]
    assert "is erased" in root.post(f"{page}/erase", confirmation="Quokka", reviewed=seal).text
    assert traces(site) == []

    site.run_until("11:36", step=20)
    assert traces(site) == []
    assert site.devices() == []
    assert [files_of(site, uuid) for uuid in uuids] == [[], []]
    assert len(seconds := site.rows(select(GpuSession.gpu_seconds))) == 2 and all(seconds)
    assert site.rows(select(ClassTransfer.results))[0][1]["person"] == "s01"

    for method, path, body in (("PATCH", "", {"active": True}), ("POST", "/password", {})):
        assert site.api("root", method, f"/users/{leaver}{path}", **body)[0] == 404
    for listing in ("/admin/people", "/admin/invitations", "/shares/search?share_search=(era"):
        assert f"(erased {leaver})" not in root.get(listing).text
    assert ok(site.api("root", "POST", "/users", username="quokka"))["id"] != leaver


def test_a_teacher_and_author_leaves_while_their_node_is_off(site):
    site.apply(school(cards=2))
    teacher = id_of(site, "t1")
    ok(site.api("root", "PATCH", f"/users/{teacher}", name=LEAVER["name"]))
    site.apply({"desktops": [{"name": "quokk", "owner": "t1", "profile": "A40-12Q"}]})
    book_class(site)
    site.work()
    uuid = ok(site.api("root", "GET", "/desktops/quokk"))["uuid"]
    ok(site.api("t1", "POST", "/desktops/quokk/template", name="Solids"))
    site.run_until("08:02")
    ok(site.api("t1", "DELETE", "/dates/2"))
    ok(site.api("t1", "PATCH", "/classes/1", co_teachers=["t2"]))
    site.controls().set_unreachable(True)
    site.run_until("08:05", step=30)

    preview = ok(site.api("root", "POST", f"/users/{teacher}/erase?dry_run=true"))
    assert "node-1" in preview["notes"][1] and "Solids" in preview["notes"][2]
    assert traces(site)
    assert ok(site.api("root", "POST", f"/users/{teacher}/erase")) == preview

    site.run_until("08:07", step=30)
    assert traces(site) == [] and files_of(site, uuid)
    assert "(erased) no longer teaches, so CAD is now your class." in site.notices("t2", "class")
    assert site.rows(select(Template.owner_id).filter_by(name="Solids")) == [None]
    site.controls().set_unreachable(False)
    site.run_until("08:15", step=30)
    assert files_of(site, uuid) == []


def test_nobody_erases_themselves_or_the_last_admin_with_a_password(site):
    site.apply(campus())
    site.apply({"users": [{"username": "second", "role": "admin"}]})
    root = site.pages("root")

    assert "cannot erase yourself" in root.get("/admin/people/1/erase").text
    status, body = site.api("second", "POST", "/users/1/erase")
    assert (status, "last admin" in body["detail"]) == (409, True)


def test_the_preview_names_the_other_accounts_that_may_be_the_leaver_s(site):
    site.apply(campus())
    others = [{"username": "quokka.old"}, {"username": "zq", "email": LEAVER["email"].upper()}]
    site.apply({"users": [LEAVER, *others]})

    for leaver, named in (("quokka", ["quokka.old, zq."]), ("quokka.old", [])):
        preview = ok(site.api("root", "POST", f"/users/{id_of(site, leaver)}/erase?dry_run=true"))
        assert [note.rpartition(": ")[2] for note in preview["notes"]] == named


def test_names_that_only_resemble_the_leaver_s_are_left_alone(site):
    site.apply(campus())
    site.apply({"users": [{"username": "ana"}, {"username": "ana.r", "name": "Ana Ruiz"}]})
    text = "Ana Ruiz, ana.r, cad-ana.r, banana and ANA. Ask ana"

    with site.app.app_context():
        redacted = Redactor(users.get_user("ana")).redact({"actor": text, "node": "ana"})

    assert redacted == {
        "actor": "Ana Ruiz, ana.r, cad-ana.r, banana and (erased). Ask (erased)",
        "node": "ana",
    }


def test_a_desktop_named_with_a_plain_word_takes_that_word_out_of_nobody_s_writing(site):
    site.apply(campus())
    named = ("render", "physics", "zq-07")
    owned = [{"name": name, "owner": "quokka", "profile": "A40-48Q"} for name in named]
    site.apply({"users": [LEAVER], "desktops": owned})
    ok(site.api("root", "POST", "/groups", name="physics"))
    booking = site.book(1, "12:00", "13:00")
    reason = "Quokka needs zq-07 to render."
    site.pages("root").post(f"/bookings/{booking}/end", reason=reason)

    ok(site.api("root", "POST", f"/users/{id_of(site, 'quokka')}/erase"))

    assert site.rows(select(Notice.text))[-1].endswith("(erased) needs (erased) to render.")
    assert "Created the group “physics”" in site.rows(select(Event.text))
    assert traces(site) == []


def test_the_export_leaves_out_a_hand_out_s_result_that_may_be_a_namesake_s(site):
    leaver, _ = live_a_little(site)
    both = [{"person": LEAVER["name"], "outcome": outcome} for outcome in ("done", "missed")]
    with site.app.app_context(), writing():
        db.session.execute(update(ClassTransfer).values(results=both))

    exported = ok(site.api("root", "GET", f"/users/{leaver}/personal-data"))

    assert exported["class_transfer_results"] == []
