"""Self-tests on a simulated node: which cards they take, and how they share them with bookings."""

import pytest
from sqlalchemy import select

from bookables.models.hardware import Card
from bookables.models.plans import Plan
from hypervisor.simulated.host import SimulatedHost
from tests.support.self_tests import PATH, finish, latest, results, run, start
from tests.support.sites import at, campus


@pytest.fixture
def slow_guests(monkeypatch):
    """The test's guests ignore requests to shut down, while this list is not empty."""
    ignoring, shut_down = [True], SimulatedHost.request_shutdown

    def request(host, uuid):
        if not (ignoring and "selftest" in host.domain(uuid).name):
            shut_down(host, uuid)

    monkeypatch.setattr(SimulatedHost, "request_shutdown", request)
    return ignoring


def leftovers(site):
    with site.host() as host:
        domains = [each.name for each in host.inventory().domains if "selftest" in each.name]
    return [*site.devices(), *domains, *site.rows(select(Plan.note))]


@pytest.mark.both_databases
def test_each_enabled_profile_of_each_card_is_tested_and_nothing_is_left(site):
    site.apply(campus(cards=2, also=["A40-whole", "A40-4Q"]))

    test = run(site)

    profiles = ["A40-4Q", "A40-48Q", "A40-whole"]
    assert test["outcome"] == "passed"
    assert results(test, "card_id", "profile") == [(n, name) for n in (1, 2) for name in profiles]
    stages = {frozenset(seconds) for (seconds,) in results(test, "seconds")}
    assert stages == {frozenset(["create", "attach", "boot", "stop", "remove"])}, "none is seen"
    overview = site.api("root", "GET", PATH)[1]
    assert "no guest ran" in overview["caveat"]
    assert len(overview["last_passed"]) == 6
    assert leftovers(site) == []
    assert site.notices("root", "card_trouble") == []


def test_cards_that_are_not_idle_are_skipped_with_the_reason(site):
    site.apply(campus(cards=5))
    site.book(1, "08:00", "09:00")
    soon = site.book(2, "08:19", "09:00")
    site.controls().add_foreign_device(site.cards()[2].uid, "A40-4Q")
    site.work()
    site.run_until("08:01")
    site.api("root", "PATCH", "/cards/5", profiles=[])

    test = run(site)

    assert results(test, "outcome", "reason")[:4] == [
        ("skipped", "A session is running on it."),
        ("skipped", "A booking needs it within 20 minutes."),
        ("skipped", "It carries a device that no booking made: A40-4Q."),
        ("passed", None),
    ]
    site.jump("08:19")
    assert site.state(soon) == "active"


def test_a_device_that_the_site_has_not_noticed_yet_keeps_the_test_off_its_card(site):
    site.apply(campus())
    site.work()
    start(site)
    foreign = site.controls().add_foreign_device(site.cards()[0].uid, "A40-48Q")

    test = finish(site)

    assert test["outcome"] == "skipped"
    assert "no booking made" in test["results"][0]["reason"]
    assert leftovers(site) == [foreign]


def test_a_node_with_no_idle_card_and_a_second_test_are_refused(site, slow_guests):
    site.apply(campus())
    booking = site.book(1, "08:10", "09:00")
    status, refusal = site.api("root", "POST", PATH)
    assert (status, "A booking needs it" in refusal["detail"]) == (409, True)

    site.api("u1", "DELETE", f"/bookings/{booking}")
    assert site.api("root", "POST", PATH, card_ids=[7])[0] == 422
    start(site)

    assert "already running" in site.api("root", "POST", PATH)[1]["detail"]


def test_only_the_card_under_test_is_blocked_and_the_waiting_get_it_afterwards(site, slow_guests):
    site.apply(campus(cards=2))
    start(site)
    site.work()

    first = site.book(1, "08:05", "09:00")
    assert site.refusal(2, "08:05", "09:00")["code"] == "no_capacity"
    waiting = site.book(2, "08:05", "09:00", wait=True)
    site.run_until("08:01:30")
    assert site.rows(select(Card.obstacle)) == [None, None], "its device is not taken for foreign"
    slow_guests.clear()
    test = finish(site)

    assert results(test, "outcome", "reason") == [
        ("passed", None),
        ("skipped", "A booking needs it within 20 minutes."),
    ]
    site.jump("08:05")
    assert [site.state(first), site.state(waiting)] == ["active", "active"]


def test_a_booking_after_the_block_cuts_the_test_short_and_starts_on_time(site, slow_guests):
    site.apply(campus(also=["A40-4Q"]))
    start(site)
    site.work()
    booking = site.book(1, "08:20", "09:00")

    site.jump("08:02")
    slow_guests.clear()

    assert results(finish(site), "profile", "outcome") == [
        ("A40-4Q", "passed"),
        ("A40-48Q", "skipped"),
    ]
    site.jump("08:20")
    assert site.state(booking) == "active"


def test_after_the_workers_were_down_the_card_is_cleared_before_its_booking(site, slow_guests):
    site.apply(campus(also=["A40-4Q"]))
    start(site)
    site.work()
    assert len(site.devices()) == 1

    site.set_clock("08:30")
    booking = site.book(1, "08:30", "09:00")
    site.work()

    assert results(latest(site), "outcome", "failure") == [
        ("failed", "Out of time"),
        ("skipped", None),
    ]
    assert site.state(booking) == "active"
    assert [device.profile for device in leftovers(site)] == ["A40-48Q"]


@pytest.mark.parametrize(
    ("method", "path", "reason"),
    [
        ("POST", f"{PATH}/stop", "An admin stopped the test."),
        ("DELETE", "/plans/1", "An admin changed the card's block."),
    ],
)
def test_an_admin_can_take_the_card_back(site, slow_guests, method, path, reason):
    site.apply(campus(also=["A40-4Q"]))
    start(site)
    site.work()

    assert site.api("root", method, path)[0] in (200, 202)
    test = finish(site)

    assert results(test, "outcome", "reason") == [("skipped", reason)] * 2
    assert (test["outcome"], leftovers(site)) == ("skipped", [])


def test_a_test_that_no_worker_has_begun_stops_at_once(site):
    site.apply(campus())
    start(site)

    assert site.api("root", "POST", f"{PATH}/stop")[1]["latest"]["finished_at"]
    assert site.api("root", "POST", f"{PATH}/stop")[0] == 409
    assert run(site)["outcome"] == "passed"


def test_a_removed_node_is_still_cleaned_up(site, slow_guests):
    site.apply(campus())
    start(site)
    site.work()

    assert site.api("root", "DELETE", "/nodes/1")[0] == 200
    site.run_until("08:01")

    assert leftovers(site) == []


def test_a_node_that_drops_out_is_picked_up_where_it_was(site, slow_guests):
    site.apply(campus())
    start(site)
    site.work()

    site.controls().set_unreachable(True)
    site.run_until("08:01")
    site.controls().set_unreachable(False)
    slow_guests.clear()

    assert (finish(site)["outcome"], leftovers(site)) == ("passed", [])


def test_an_admins_own_plans_stay_and_do_not_let_a_booking_in(site, slow_guests):
    site.apply(campus(cards=2))
    day = {"start": at("07:00").isoformat(), "end": at("18:00").isoformat()}
    site.api("root", "POST", "/plans", card_ids=[1], profile="A40-48Q", note="pinned", **day)
    site.api("root", "POST", "/plans", card_ids=[2], profile=None, note="repairs", **day)
    start(site)
    site.work()

    assert site.refusal(1, "08:05", "09:00")["code"] == "no_capacity"
    slow_guests.clear()

    assert results(finish(site), "outcome") == [("passed",)] * 2
    assert leftovers(site) == ["pinned", "repairs"]


def test_a_failure_spoils_no_other_profile_and_keeps_the_earlier_pass(site):
    site.apply(campus(also=["A40-4Q"]))
    run(site)
    site.jump("09:00")
    site.controls().fail_create(site.cards()[0].uid)

    test = run(site)

    assert results(test, "stage", "failure") == [("create", "Create failed"), (None, None)]
    passes = site.api("root", "GET", PATH)[1]["last_passed"]
    assert {row["profile"]: row["at"][11:16] for row in passes} == {
        "A40-4Q": "07:00",
        "A40-48Q": "08:00",
    }
    assert (test["outcome"], leftovers(site)) == ("failed", [])


def test_a_device_that_was_left_behind_takes_its_seat_until_it_is_swept_away(site):
    site.apply(campus())
    site.controls().fail_remove(site.cards()[0].uid, times=1000)

    assert results(run(site), "failure") == [("Device not released",)]
    assert site.rows(select(Plan)) == []
    assert site.refusal(1, "08:05", "09:00")["code"] == "no_capacity"

    site.controls().fail_remove(site.cards()[0].uid, times=0)
    site.run_until("08:04", step=20)
    assert leftovers(site) == []
    site.book(1, "08:05", "09:00")


def test_reasons_are_stored_in_english_whatever_the_language_of_who_starts_the_test(site):
    site.apply(campus(cards=2))
    site.book(1, "08:00", "09:00")
    site.work()
    pages = site.pages("root")
    pages.post("/language", language="es")

    pages.post("/admin/hypervisors/1/self-test", cards="1 2")

    assert results(finish(site), "reason") == [("A session is running on it.",), (None,)]
    page = pages.get("/admin/hypervisors/1").text
    assert "Tiene una sesión en curso." in page and "A session is running" not in page
