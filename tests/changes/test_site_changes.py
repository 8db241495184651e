"""A change to the site shows its effects first, then frees the seats and tells the owners."""

import io
import re

import pytest
from click.testing import CliRunner
from sqlalchemy import select, update

from bookables.cli import bookables
from bookables.db import db, writing
from bookables.models.bookings import Seat
from bookables.models.desktops import Desktop
from bookables.models.hardware import Node
from bookables.models.plans import Plan
from bookables.models.shares import ShareEntry
from bookables.models.storage import PoolMember, StoragePool
from bookables.services.changes.campus_sign_in import sync_account
from bookables.services.people.campus_accounts import CampusPerson
from tests.support.admin_api import admin, outcomes, plan
from tests.support.sites import at, campus, rule
from tests.support.teaching import book_class, school, states

RESOURCE = {"name": "A40", "family": "default"}
FOR_LAB = {"profile": "A40-48Q", "share": {"groups": ["lab"]}}


def change(site, method, path, **body):
    """Makes a change after a dry run that must match it and save nothing. Returns its outcomes."""
    before = admin(site, "GET", "/bookings"), admin(site, "GET", "/events")
    preview = admin(site, method, f"{path}?dry_run=true", **body)
    assert (admin(site, "GET", "/bookings"), admin(site, "GET", "/events")) == before
    if (answer := admin(site, method, path, **body)) is not None:
        assert answer["effects"] == preview["effects"]
    return outcomes(preview)


def user_path(site, username):
    return f"/users/{admin(site, 'GET', f'/users?q={username}')['items'][0]['id']}"


def fingerprint(page):
    return re.search(r'name="reviewed" value="([^"]+)"', page.text)[1]


def words(page):
    return " ".join(re.sub(r"<[^>]+>", " ", page.text).split())


def lab(site):
    """Shares the only resource with the group lab, and returns a booking of its member u1."""
    site.apply(campus(resources=[FOR_LAB]))
    site.apply({"users": [{"username": "u1", "groups": ["lab"]}]})
    return site.book(1, "10:00", "11:00")


def until(moment):
    return {"everyone": True, "expires": {"everyone:": at(moment).isoformat()}}


class TestShares:
    @pytest.mark.both_databases(long=True)
    def test_narrowing_a_share_frees_the_seats_and_tells_the_owners_at_once(self, site):
        site.apply(campus())
        running, lost = site.book(1, "08:00", "09:00"), site.book(1, "10:00", "11:00")
        shut_out, next_in_line = (site.book(n, "10:00", "11:00", wait=True) for n in (3, 2))
        site.work()

        effects = change(site, "PATCH", "/resources/1", share={"users": ["u2"]})

        assert effects == {running: "finishes", lost: "cancelled", shut_out: "cancelled"}
        found = [site.state(key) for key in (running, lost, shut_out, next_in_line)]
        assert found == ["active", "cancelled", "cancelled", "confirmed"]
        for username in ("u1", "u3"):
            assert "no longer have access" in site.notices(username, "cancelled")[0]

    def test_a_share_that_expires_leaves_earlier_bookings_standing(self, site):
        site.apply(campus())
        first, second = site.book(1, "10:00", "11:00"), site.book(1, "11:00", "12:00")
        assert change(site, "PATCH", "/resources/1", share=until("09:00")) == {}

        site.jump("09:30")
        assert site.refusal(2, "13:00", "14:00")["code"] == "no_rule"
        assert change(site, "PATCH", "/resources/1", description="Old") == {}
        site.jump("10:00")
        assert site.state(first) == "active"
        for moment in ("10:59", "11:00"):
            site.jump(moment)
        assert site.state(second) == "active"

    def test_an_end_date_before_a_booking_was_made_cancels_it(self, site):
        site.apply(campus())
        early = site.book(1, "10:00", "11:00")
        site.jump("09:00")
        late = site.book(2, "12:00", "13:00")

        assert change(site, "PATCH", "/resources/1", share=until("08:30")) == {late: "cancelled"}
        assert site.state(early) == "confirmed"

    @pytest.mark.parametrize("shared", ["pool", "fleet", "resource"])
    def test_a_booking_keeps_and_regains_its_seat_after_a_share_has_expired(self, site, shared):
        site.apply(campus())
        booking = site.book(1, "10:00", "11:00")
        if shared == "pool":
            admin(site, "POST", "/pools", name="Lab", share=until("09:00"))
            admin(site, "PATCH", "/cards/1", pool_id=1)
        else:
            admin(site, "PATCH", f"/{shared}s/1", share=until("09:00"))
        site.jump("09:10")

        assert outcomes(plan(site, None, "15:00", "16:00")[1]) == {}
        assert outcomes(plan(site, None, "10:00", "11:00")[1]) == {booking: "displaced"}
        admin(site, "DELETE", "/plans/2")
        assert site.ask(2, "12:00", "13:00")[0] == 409
        site.jump("10:00")
        assert site.state(booking) == "active"

    def test_a_booking_that_an_older_release_left_without_access_does_not_start(self, site):
        booking = lab(site)
        with site.app.app_context(), writing():
            db.session.execute(update(ShareEntry).filter_by(kind="group").values(group_id=None))

        site.jump("10:00")

        assert (site.state(booking), site.devices()) == ("cancelled", [])

    def test_the_page_asks_again_if_the_effects_have_changed(self, site):
        site.apply(campus())
        first, pages = site.book(1, "10:00", "11:00"), site.pages("root")
        fields = RESOURCE | {"share": "user:u3"}
        asked = pages.post("/admin/resources/1", **fields)
        assert "1 booking will be cancelled" in words(asked)
        second = site.book(2, "12:00", "13:00")

        again = pages.post("/admin/resources/1", **fields, reviewed=fingerprint(asked))

        assert "The effect has changed" in again.text
        assert "2 bookings will be cancelled" in words(again)
        assert (site.state(first), site.notices("u1", "cancelled")) == ("confirmed", [])
        pages.post("/admin/resources/1", **fields, reviewed=fingerprint(again))
        assert (site.state(first), site.state(second)) == ("cancelled", "cancelled")


class TestMembership:
    def test_leaving_a_group(self, site):
        booking = lab(site)
        fields = {"username": "u1", "role": "user", "category": "default", "groups": ""}
        page = site.pages("root").post("/admin/people/2", **fields)
        assert "1 booking will be cancelled" in words(page)
        assert change(site, "PATCH", "/users/2", groups=[]) == {booking: "cancelled"}

    def test_deleting_a_group(self, site):
        booking = lab(site)
        page = site.pages("root").post("/admin/groups/1/delete")
        assert "1 booking will be cancelled" in words(page)
        assert change(site, "DELETE", "/groups/1") == {booking: "cancelled"}
        assert site.state(booking) == "cancelled"

    def test_leaving_the_category_of_a_card_pool_moves_or_displaces(self, site):
        site.apply(campus(cards=2))
        admin(site, "POST", "/pools", name="Lab", share={"categories": ["default"]})
        admin(site, "PATCH", "/cards/1", pool_id=1)
        crowded, alone = site.book(1, "10:00", "11:00"), site.book(1, "12:00", "13:00")
        site.apply({"rules": [rule("high", priority=9, forbid_time=0, share={"users": ["u2"]})]})
        site.book(2, "10:00", "11:00")
        assert site.rows(select(Seat.card_id).order_by(Seat.booking_id)) == [1, 1, 2]
        admin(site, "PATCH", "/users/3", category="Art")
        assert site.state(3) == "confirmed"

        effects = change(site, "PATCH", "/users/2", category="Art")

        assert effects == {crowded: "displaced", alone: "moved"}

    def test_a_roster_shows_its_effects_and_is_not_imported_if_they_change(self, site):
        first, pages = lab(site), site.pages("root")
        file = (io.BytesIO(b"username,groups\nu1,art\nnew,art"), "people.csv")
        preview = pages.post("/admin/people/import", file=file, replace_groups="y")
        assert "1 booking will be cancelled" in words(preview)
        second, path = site.book(1, "12:00", "13:00"), preview.request.path

        again = pages.post(path, reviewed=fingerprint(preview))

        assert "2 bookings will be cancelled" in words(again)
        assert (site.state(first), admin(site, "GET", "/users?q=new")["items"]) == ("confirmed", [])
        assert "1 new, 1 changed" in pages.post(path, reviewed=fingerprint(again)).text
        assert (site.state(first), site.state(second)) == ("cancelled", "cancelled")
        assert len(admin(site, "GET", "/users?group=art")["items"]) == 2

    def test_the_commands_print_the_effects(self, site, tmp_path):
        booking = lab(site)
        (roster := tmp_path / "people.csv").write_text("username,groups\nu1,art")
        (file := tmp_path / "site.toml").write_text('[[users]]\nusername = "u1"\ngroups = []')
        settings = site.settings
        env = {
            "BOOKABLES_HOME": str(settings.home),
            "BOOKABLES_CLOCK_FILE": str(settings.clock_file),
        }
        for command, state in [
            (f"users import {roster} --replace-groups --dry-run", "confirmed"),
            (f"apply {file} --dry-run", "confirmed"),
            (f"apply {file}", "cancelled"),
        ]:
            printed = CliRunner().invoke(bookables, command, env=env, catch_exceptions=False).stderr
            assert re.search(rf"Booking {booking}, d1 of u1, .*10:00.*: cancelled", printed)
            assert site.state(booking) == state

    def test_a_campus_sign_in_that_takes_a_group_away(self, site):
        site.apply(campus(resources=[FOR_LAB]))
        admin(site, "POST", "/group-mappings", directory_group="staff", group="lab")
        site.pages("root").post("/admin/people/2/campus", expected="y")

        def sign_in(*groups):
            with site.app.app_context():
                sync_account(CampusPerson("ldap", "1", "u1", groups=groups))

        sign_in("staff")
        booking = site.book(1, "10:00", "11:00")
        sign_in("staff", "other")
        assert site.state(booking) == "confirmed"
        sign_in()
        assert site.state(booking) == "cancelled"
        assert "no longer have access" in site.notices("u1", "cancelled")[0]


class TestTeachers:
    def test_making_a_teacher_a_user_cancels_their_classes_with_one_notice_each(self, site):
        site.apply(school())
        book_class(site)

        effects = change(site, "PATCH", user_path(site, "t1"), role="user")

        assert list(effects.values()) == ["cancelled"] * 9
        assert [len(site.notices(name, "cancelled")) for name in ("s01", "t1")] == [1, 1]
        dates = {"weekdays": ["wed"], "first_day": "2027-03-03", "last_day": "2027-03-03"}
        hours = {"start": "09:00", "end": "10:00"}
        status, body = site.api("root", "POST", "/classes/1/series", **dates, **hours)
        assert (status, "t1 is no longer a teacher" in str(body)) == (409, True)

    def test_a_long_import_cancels_no_date_that_was_not_confirmed(self, site, monkeypatch):
        site.apply(school(1))
        book_class(site)
        pages, file = site.pages("root"), (io.BytesIO(b"username,role\nt1,user"), "people.csv")
        path = pages.post("/admin/people/import", file=file).request.path
        for name in ("FIRST_PART_SECONDS", "LATER_PART_SECONDS"):
            monkeypatch.setattr(f"bookables.db.{name}", 0)

        assert "The effect has changed" in pages.post(path, reviewed="stale").text
        assert [site.state(key) for key in (1, 2, 3)] == ["confirmed"] * 3

    def test_a_class_passes_to_a_co_teacher_and_starts(self, site):
        site.apply(school(resources=[{"profile": "A40-12Q", "share": {"roles": ["teacher"]}}]))
        book_class(site, co_teachers=["t2"])

        effects = change(site, "PATCH", user_path(site, "t1"), role="user")

        assert list(effects.values()) == ["handed_over"] * 9
        site.jump("2027-03-02 09:00")
        assert states(site) == ["running"] * 3

    def test_a_class_never_passes_to_a_teacher_without_access(self, site):
        site.apply(school(resources=[{"profile": "A40-12Q", "share": {"users": ["t1"]}}]))
        book_class(site, co_teachers=["t2"])

        status, body = site.api("t1", "PATCH", "/classes/1", teacher="t2")
        assert (status, "is not shared with t2" in str(body)) == (422, True)
        effects = change(site, "PATCH", user_path(site, "t1"), active=False)
        assert set(effects.values()) == {"cancelled"}

    def test_a_manager_is_not_shown_the_students_of_another_category(self, site):
        site.apply(school(2))
        people = [{"username": "m", "role": "manager"}, {"username": "s02", "category": "Art"}]
        site.apply({"users": people})
        book_class(site, last_day="2027-03-02")
        path = user_path(site, "t1")

        answer = site.api("m", "PATCH", f"{path}?dry_run=true", role="user")[1]
        page = site.pages("m").post(f"/admin/people/{path.split('/')[-1]}/deactivate")

        assert sorted(effect["owner"] for effect in answer["effects"]) == ["", "s01"]
        assert "1 booking of people outside your category" in words(page)
        assert "s02" not in f"{answer} {words(page)}"


class TestRules:
    def test_a_resources_rule_shows_who_gains_and_loses_and_cancels_nothing(self, site):
        site.apply(campus())
        site.apply({"rules": [rule("short", rule="exam", max_time=30, share={"users": ["u1"]})]})
        booking, pages = site.book(1, "10:00", "11:00"), site.pages("root")
        fields = RESOURCE | {"family": "exam", "share": "everyone:"}

        asked = words(pages.post("/admin/resources/1", **fields))
        (shift,) = admin(site, "PATCH", "/resources/1", rule="exam")["shifts"]

        assert "1 person from “default” to “short”" in asked
        assert (shift["usernames"], "max time 600 → 30" in shift["losses"]) == (["u1"], True)
        site.jump("10:00")
        assert site.state(booking) == "active"

    def test_a_new_no_show_timeout_ends_what_is_overdue_and_warns_the_rest(self, site):
        site.apply(campus(cards=2))
        unclaimed, claimed = site.book(1, "08:00", "10:00"), site.book(2, "08:00", "10:00")
        later = site.book(3, "12:00", "13:00")
        site.work()
        site.api("u2", "POST", f"/bookings/{claimed}/check-in")
        site.jump("08:30")

        effects = change(site, "PATCH", "/rules/1", no_show_minutes=10)

        assert effects == {unclaimed: "ended", later: "stricter_timeout"}
        assert "not claimed" in site.notices("u1", "ended")[0]
        assert "10 minutes" in site.notices("u3", "changed")[0]
        assert change(site, "PATCH", "/rules/1", no_show_minutes=20) == {}

    def test_a_new_idle_timeout_is_shown_as_a_loss(self, site):
        site.apply(campus())
        booking, _short = site.book(1, "10:00", "11:00"), site.book(2, "12:00", "12:10")

        answer = admin(site, "PATCH", "/rules/1", idle_minutes=15)

        assert outcomes(answer) == {booking: "stricter_timeout"}
        assert answer["shifts"][0]["losses"] == ["idle timeout no limit → 15"]
        assert "idle for 15 minutes" in site.notices("u1", "changed")[0]


class TestCapacity:
    def test_a_host_reserve_larger_than_the_memory(self, site):
        site.apply(campus())
        booking = site.book(1, "10:00", "11:00")
        fields = admin(site, "GET", "/settings") | {"host_reserve_mib": 1_000_000}
        asked = site.pages("root").post("/admin/settings", **fields)
        assert "1 booking will be left without a seat" in words(asked)

        effects = change(site, "PATCH", "/settings", host_reserve_mib=1_000_000)

        assert (effects, len(site.notices("u1", "displaced"))) == ({booking: "displaced"}, 1)
        assert admin(site, "PATCH", "/settings", host_reserve_mib=0)["host_reserve_mib"] == 0
        assert site.state(booking) == "confirmed"

    def test_a_longer_changeover_gap(self, site):
        profiles = ["A100-40C", "A100-3-20C"]
        document = campus(people=2)
        cards = [{"model": "NVIDIA A100-PCIE-40GB", "profiles": profiles}]
        document["nodes"][0]["simulated_cards"] = cards
        for desktop, profile in zip(document["desktops"], profiles, strict=True):
            desktop["profile"] = profile
        site.apply(document)
        _first, second = site.book(1, "10:00", "11:00"), site.book(2, "11:10", "12:00")

        assert change(site, "PATCH", "/settings", changeover_minutes=20) == {second: "displaced"}

    def test_a_site_file_that_takes_memory_from_a_node(self, site):
        site.apply(campus())
        booking = site.book(1, "10:00", "11:00")

        site.apply({"nodes": [{"name": "node-1", "uri": "simulated", "memory_gib": 16}]})

        assert site.state(booking) == "displaced"

    def test_taking_a_node_out_of_a_storage_pool(self, site):
        cards = [{"model": "NVIDIA A40", "profiles": ["A40-48Q"]}]
        nodes = [
            {"name": f"node-{n}", "uri": "simulated", "simulated_cards": cards} for n in (1, 2)
        ]
        site.apply(campus(nodes=nodes))
        with site.app.app_context(), writing():
            # Nodes with one URI have the same disks. No task runs here, so neither node is called.
            db.session.execute(update(Node).filter_by(name="node-2").values(uri="test:///default"))
            members = [PoolMember(node_id=node_id) for node_id in (1, 2)]
            db.session.add(StoragePool(name="nfs", shared=True, members=members))
            db.session.execute(update(Desktop).values(node_id=1, pool_id=1))
        _near, far = site.book(1, "10:00", "11:00"), site.book(2, "10:00", "11:00")

        asked = site.pages("root").post("/admin/storage/1", nodes="node-1", shared="y")

        assert "1 booking will be left without a seat" in words(asked)
        assert change(site, "PATCH", "/storage-pools/1", nodes=["node-1"]) == {far: "displaced"}

    def test_a_fault_can_be_previewed(self, site):
        site.apply(campus())
        booking = site.book(1, "10:00", "11:00")
        assert change(site, "POST", "/cards/1/fault") == {booking: "displaced"}

    def test_a_card_with_a_passing_obstacle_keeps_its_bookings_through_other_changes(self, site):
        site.apply(campus())
        booking = site.book(1, "10:00", "11:00")
        with site.app.app_context(), writing():
            db.session.get_one(Node, 1).cards[0].obstacle = "Its state is unknown."

        assert change(site, "PATCH", "/settings", host_reserve_mib=4096) == {}
        assert change(site, "PATCH", "/cards/1", profiles=[]) == {booking: "displaced"}


class TestCardsAndPlans:
    @pytest.mark.parametrize("asked", [{"mode": "memory_slicing"}, {"pool_id": 1}])
    def test_a_booking_that_stays_on_its_card_is_not_said_to_move(self, site, asked):
        site.apply(campus(profile="A40-12Q"))
        admin(site, "POST", "/pools", name="Lab", share={"everyone": True})
        running, later = site.book(1, "08:00", "09:00"), site.book(2, "12:00", "13:00")
        site.work()

        assert change(site, "PATCH", "/cards/1", **asked) == {running: "finishes"}
        assert "Moved" not in words(site.pages("u2").get(f"/bookings/{later}"))

    def test_disabling_a_profile_removes_its_plans_and_frees_the_card(self, site):
        site.apply(campus(also=["A40-24Q"]))
        plan(site, "A40-24Q", "07:00", "09:00")
        plan(site, "A40-24Q", "10:00", "11:00")
        plan(site, None, "15:00", "16:00")
        pages = site.pages("root")

        asked = pages.post("/admin/cards/1/profiles", profile="A40-48Q")
        assert "2 plans will be removed" in words(asked)
        pages.post("/admin/cards/1/profiles", profile="A40-48Q", reviewed=fingerprint(asked))

        assert site.rows(select(Plan.id).order_by(Plan.id)) == [1, 3]
        site.book(1, "08:30", "11:00")
        form = pages.get("/admin/planning/plans/1").text
        assert re.search(r'<option selected value="A40-24Q"', form)

    def test_a_mode_that_excludes_a_profile_removes_and_refuses_its_plans(self, site):
        site.apply(campus())
        plan(site, "A40-48Q", "10:00", "11:00")

        answer = admin(site, "PATCH", "/cards/1", mode="exclusive")

        assert [each["plan_id"] for each in answer["removed_plans"]] == [1]
        status, body = plan(site, "A40-48Q", "10:00", "11:00")
        assert (status, "does not allow A40-48Q" in str(body)) == (422, True)
