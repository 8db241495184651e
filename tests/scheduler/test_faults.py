"""A booking's life when hosts, guests and workers misbehave."""

from datetime import timedelta

import pytest
from sqlalchemy import select, update

from bookables import clock
from bookables.db import db, writing
from bookables.jobs.job import run_claim
from bookables.models.bookings import GpuSession
from bookables.models.notices_and_events import Event
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.services.scheduler import dispatch
from hypervisor.model import DomainState
from tests.support.sites import campus

pytestmark = pytest.mark.both_databases(long=True)


def uuid(site, number):
    return site.desktop(number)["uuid"]


def test_a_guest_that_ignores_shutdown_is_forced_off_in_time_for_the_next(site):
    site.apply(campus())
    first, second = site.book(1, "10:00", "11:00"), site.book(2, "11:00", "12:00")
    site.jump("10:00")
    site.controls().ignore_shutdown(uuid(site, 1))

    site.jump("10:58")
    site.run_until("10:59:40", step=20)
    assert site.domain(1).state is DomainState.RUNNING
    site.run_until("10:59:50")
    assert (site.domain(1).state, site.state(first)) == (DomainState.STOPPED, "finished")

    site.jump("11:00")
    assert (site.domain(2).state, site.state(second)) == (DomainState.RUNNING, "active")
    assert site.rows(select(GpuSession.forced_off).filter_by(booking_id=first)) == [True]


def test_a_device_stays_held_until_the_host_confirms_a_slow_start(site):
    site.apply(campus(profile="A40-24Q"))
    site.book(1, "10:00", "11:00")
    site.book(2, "10:01", "11:00")
    site.work()
    site.controls().slow_start(uuid(site, 1), 150)

    site.jump("10:00")
    held = site.domain(1).device_ids
    site.run_until("10:01", step=15)
    assert (site.desktop(1)["state"], site.desktop(2)["state"]) == ("starting", "running")
    assert site.domain(2).device_ids not in (held, ())

    site.run_until("10:02:40", step=20)
    assert (site.desktop(1)["state"], site.domain(1).device_ids) == ("running", held)
    assert site.controls().start_count(uuid(site, 1)) == 1


def test_three_awkward_endings_free_their_seats_and_a_second_clean_up_changes_nothing(site):
    site.apply(campus(profile="A40-16Q"))
    bookings = [site.book(number, "10:00", "11:00") for number in (1, 2, 3)]
    site.jump("10:00")
    site.controls().power_off(uuid(site, 1))
    site.controls().undefine(uuid(site, 2))
    site.controls().ignore_shutdown(uuid(site, 3))

    site.jump("10:58")
    site.run_until("10:59:55", step=15)
    assert ([site.state(booking) for booking in bookings], site.devices()) == (["finished"] * 3, [])
    assert [site.desktop(n)["state"] for n in (1, 2, 3)] == ["stopped", "missing", "stopped"]

    def everything():
        with site.host() as host:
            return (
                host.inventory(),
                site.rows(select(Event.id)),
                site.rows(select(GpuSession.ended_at)),
            )

    before = everything()
    with site.app.app_context(), writing():
        again = update(Task).where(Task.booking_id.is_not(None), Task.kind != TaskKind.NOTIFY)
        db.session.execute(again.values(state=TaskState.PENDING, run_at=clock.now()))
    site.work()
    assert everything() == before
    unfinished = select(Task.kind).filter_by(state=TaskState.PENDING)
    assert set(site.rows(unfinished)) == {TaskKind.INSPECT, TaskKind.MEASURE}


def test_a_guest_asked_late_after_an_outage_still_gets_its_grace(site):
    site.apply(campus())
    booking = site.book(1, "10:00", "11:00")
    site.jump("10:00")
    site.controls().ignore_shutdown(uuid(site, 1))

    site.jump("11:20")
    site.jump("11:21")
    assert site.domain(1).state is DomainState.RUNNING
    assert site.api("u2", "POST", "/desktops/d2/start", minutes=5)[1]["code"] == "no_capacity"
    site.jump("11:22")
    assert site.state(booking) == "finished"


def test_the_seat_is_not_free_until_the_host_removes_the_device(site):
    site.apply(campus())
    first, second = site.book(1, "10:00", "11:00"), site.book(2, "11:00", "12:00")
    site.jump("10:00")
    site.controls().fail_remove(site.cards()[0].uid, times=100)

    site.jump("10:58")
    site.run_until("11:00:10", step=20)
    assert (site.state(first), site.state(second)) == ("finished", "confirmed")
    assert "something else is holding" in site.desktop(2)["progress"]
    assert len(site.notices("root", "failure")) == 1

    site.controls().fail_remove(site.cards()[0].uid, times=0)
    site.jump("11:02")
    assert (site.state(first), site.domain(2).state) == ("finished", DomainState.RUNNING)


def test_a_seat_that_is_not_released_sends_the_next_booking_to_a_free_card(site):
    site.apply(campus(cards=2))
    site.book(1, "10:00", "11:00")
    site.book(2, "11:00", "12:00")
    site.jump("10:00")
    site.controls().fail_remove(site.cards()[0].uid, times=100)

    site.jump("10:58")
    site.jump("11:00")

    assert site.desktop(2)["gpus"][0]["card"] == "NVIDIA A40 #1"


@pytest.mark.parametrize("fault", ["create", "start"])
def test_a_failing_step_is_retried_then_tried_on_another_card(site, fault):
    site.apply(campus(cards=2))
    booking = site.book(1, "10:00", "11:00")
    site.work()
    if fault == "create":
        site.controls().fail_create(site.cards()[0].uid, times=100)
    else:
        site.controls().fail_start(uuid(site, 1), times=3)

    site.jump("10:00")
    assert "failed" in site.desktop(1)["error"]
    site.run_until("10:00:30")

    assert site.domain(1).state is DomainState.RUNNING
    assert [len(card.devices) for card in site.cards()] == [0, 1]
    assert (len(site.notices("u1", "delayed")), len(site.notices("root", "failure"))) == (1, 1)
    site.jump("10:58")
    assert (site.state(booking), site.devices()) == ("finished", [])


def test_after_a_host_reboots_devices_are_made_again(site):
    site.apply(campus(profile="A40-24Q"))
    site.book(1, "09:00", "11:00")
    site.book(2, "10:00", "11:00")
    site.jump("09:00")
    site.jump("09:59")

    site.controls().reboot()
    site.run_until("10:00:05", step=10)

    assert [site.domain(number).state for number in (1, 2)] == [DomainState.RUNNING] * 2
    assert len(site.devices()) == 2


def test_a_silent_host_keeps_bookings_and_takes_no_start_now(site):
    site.apply(campus(profile="A40-4Q"))
    site.work()
    site.controls().set_unreachable(True)
    site.jump("09:00")

    booking = site.book(1, "10:00", "11:00")
    assert site.api("u2", "POST", "/desktops/d2/start", minutes=5)[1]["code"] == "capacity_unknown"
    site.jump("10:00")
    assert "libvirt on node-1 is not answering" in site.pages("u1").get("/").text
    assert (len(site.notices("root", "host_down")), len(site.notices("u1", "delayed"))) == (1, 1)

    site.controls().set_unreachable(False)
    site.jump("10:01")
    assert (site.state(booking), site.domain(1).state) == ("active", DomainState.RUNNING)


def test_a_late_handover_that_goes_well_keeps_its_card(site):
    site.apply(campus(cards=2))
    site.book(1, "10:00", "11:00")
    second = site.book(2, "11:00", "12:00")
    site.jump("10:00")
    before = site.api("root", "GET", f"/bookings/{second}")[1]["card_ids"]

    site.jump("11:00")
    site.run_until("11:00:05")

    after = site.api("root", "GET", f"/bookings/{second}")[1]["card_ids"]
    assert (site.domain(2).state, after) == (DomainState.RUNNING, before)


def test_the_claim_of_a_dead_job_lapses_and_a_late_job_does_nothing(site):
    site.apply(campus())
    site.work()
    site.book(1, "10:00", "11:00")
    site.set_clock("10:00")
    with site.app.app_context():
        (lost,) = dispatch.claim_due()
        assert dispatch.claim_due() == []
        with writing():
            lapsed = clock.real_now() - timedelta(seconds=1)
            db.session.execute(update(Task).filter_by(claim=lost).values(claimed_until=lapsed))
        run_claim(lost)
    assert site.devices() == []

    site.work()

    assert (site.domain(1).state, len(site.devices())) == (DomainState.RUNNING, 1)
