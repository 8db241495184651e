"""A booking's life when nothing goes wrong."""

import pytest
from sqlalchemy import select

from bookables.models.bookings import GpuSession
from hypervisor.model import DomainState
from tests.support.sites import campus

pytestmark = pytest.mark.both_databases(long=True)


def test_prepare_attach_warn_stop_release_and_settle(site):
    site.apply(campus())
    booking = site.book(1, "10:00", "11:00")
    site.jump("09:57")
    assert site.devices() == []

    site.jump("09:58")
    (device,) = site.devices()
    assert (site.domain(1).device_ids, site.desktop(1)["gpus"]) == ((), [])

    site.jump("10:00")
    assert (site.domain(1).state, site.domain(1).device_ids) == (DomainState.RUNNING, (device.id,))
    assert (site.state(booking), site.desktop(1)["state"]) == ("active", "running")
    assert [gpu["id"] for gpu in site.desktop(1)["gpus"]] == [device.id]

    for moment, warnings in [("10:44", 0), ("10:45", 1), ("10:54", 1), ("10:55", 2)]:
        site.jump(moment)
        assert len(site.notices("u1", "ending")) == warnings
    assert "shuts down at 10:58" in site.notices("u1", "ending")[0]

    site.jump("10:58")
    assert (site.domain(1).state, site.domain(1).device_ids) == (DomainState.STOPPED, ())
    assert (site.state(booking), site.devices(), site.desktop(1)["gpus"]) == ("finished", [], [])
    (session,) = site.rows(select(GpuSession))
    assert (session.end_reason, session.forced_off) == ("time_up", False)
    assert round(session.gpu_seconds / 60) == 58


def test_thirty_of_thirty_seats_start_together_on_different_devices(site):
    site.apply(campus(profile="A40-8Q", cards=5, people=31))
    for number in range(1, 31):
        site.book(number, "10:00", "11:00")
    assert site.refusal(31, "10:00", "11:00")["code"] == "no_capacity"

    site.jump("10:00")

    domains = [site.domain(number) for number in range(1, 31)]
    assert {domain.state for domain in domains} == {DomainState.RUNNING}
    held = sorted(device for domain in domains for device in domain.device_ids)
    assert (len(set(held)), held) == (30, sorted(device.id for device in site.devices()))


def test_a_cancelled_bookings_end_does_not_stop_the_next(site):
    site.apply(campus())
    cancelled = site.book(1, "10:00", "11:00")
    assert site.api("u1", "DELETE", f"/bookings/{cancelled}")[0] == 204
    booking = site.book(1, "10:00", "13:00")

    for moment in ("10:00", "10:45", "10:58", "10:59:50", "11:00", "11:05"):
        site.jump(moment)
        assert site.domain(1).state is DomainState.RUNNING

    assert (site.state(cancelled), site.state(booking)) == ("cancelled", "active")
    assert site.notices("u1", "ending") == []


def test_cancelling_or_moving_a_prepared_booking_removes_its_device(site):
    site.apply(campus(profile="A40-24Q"))
    cancelled, moved = site.book(1, "10:00", "11:00"), site.book(2, "10:00", "11:00")
    site.jump("09:59")
    assert len(site.devices()) == 2

    site.api("u1", "DELETE", f"/bookings/{cancelled}")
    site.change(2, moved, start="12:00", end="13:00")
    site.jump("10:00")
    assert (site.devices(), site.domain(2).state) == ([], DomainState.STOPPED)

    site.jump("12:00")
    assert site.domain(2).state is DomainState.RUNNING
    site.jump("12:58")
    assert (site.state(moved), site.devices()) == ("finished", [])


def test_an_extension_moves_the_warnings_and_the_shutdown(site):
    site.apply(campus())
    booking = site.book(1, "10:00", "11:00")
    site.jump("10:00")
    site.jump("10:56")
    assert site.change(1, booking, end="11:30")[0] == 200

    site.jump("11:00")
    site.jump("11:15")
    assert site.domain(1).state is DomainState.RUNNING
    assert "11:28" in site.notices("u1", "ending")[-1]
    site.jump("11:28")
    assert site.state(booking) == "finished"


def test_ending_early_frees_the_seat_for_someone_else(site):
    site.apply(campus())
    booking = site.book(1, "10:00", "12:00")
    site.jump("10:00")
    site.set_clock("10:20")

    assert site.api("u1", "DELETE", f"/bookings/{booking}")[0] == 204
    site.work()

    assert (site.state(booking), site.devices()) == ("finished", [])
    assert site.api("u2", "POST", "/desktops/d2/start", minutes=30)[0] == 202


def test_back_to_back_bookings_keep_the_desktop_running(site):
    site.apply(campus())
    first, second = site.book(1, "10:00", "11:00"), site.book(1, "11:00", "12:00")
    site.jump("10:00")
    devices = site.devices()

    for moment in ("10:45", "10:55", "10:58", "10:59:50", "11:00", "11:01"):
        site.jump(moment)
        assert (site.domain(1).state, site.devices()) == (DomainState.RUNNING, devices)

    assert (site.state(first), site.state(second)) == ("finished", "active")
    assert site.controls().start_count(site.desktop(1)["uuid"]) == 1
    assert site.notices("u1", "ending") == []
    site.jump("11:58")
    assert (site.state(second), site.devices()) == ("finished", [])


def test_cancelling_the_second_of_two_stops_the_first_on_time(site):
    site.apply(campus())
    first, second = site.book(1, "10:00", "11:00"), site.book(1, "11:00", "12:00")
    site.jump("10:00")
    site.jump("10:56")

    site.api("u1", "DELETE", f"/bookings/{second}")
    site.work()
    assert len(site.notices("u1", "ending")) == 1
    site.jump("10:58")
    assert (site.state(first), site.devices()) == ("finished", [])


def test_a_desktop_that_its_owner_turns_off_stays_off_and_keeps_its_seat(site):
    site.apply(campus())
    booking = site.book(1, "10:00", "11:00")
    site.jump("10:00")
    site.api("u1", "POST", "/desktops/d1/stop")
    site.jump("10:01")
    site.jump("10:10")

    assert (site.desktop(1)["state"], site.state(booking)) == ("stopped", "active")
    assert site.refusal(2, "10:15", "10:30")["code"] == "no_capacity"
    assert site.api("u1", "POST", "/desktops/d1/start")[0] == 202
    site.work()
    assert site.domain(1).state is DomainState.RUNNING


def test_automatic_start_can_be_turned_off(site):
    document = campus()
    document["desktops"][0]["auto_start"] = False
    site.apply(document)
    site.book(1, "10:00", "11:00")

    site.jump("10:00")

    assert (site.domain(1).state, len(site.domain(1).device_ids)) == (DomainState.STOPPED, 1)


def test_a_desktop_running_without_its_gpu_restarts_only_on_its_owners_word(site):
    site.apply(campus())
    booking = site.book(1, "10:00", "11:00")
    site.work()
    uuid = site.desktop(1)["uuid"]
    site.controls().power_on(uuid)

    site.jump("10:00")
    site.jump("10:05")
    assert (site.controls().start_count(uuid), site.desktop(1)["gpus"]) == (1, [])
    assert len(site.notices("u1", "restart")) == 1

    site.api("u1", "POST", f"/bookings/{booking}/restart")
    site.work()
    assert (site.controls().start_count(uuid), len(site.domain(1).device_ids)) == (2, 1)


def test_without_that_word_the_booking_is_missed_and_the_desktop_runs_on(site):
    site.apply(campus())
    booking = site.book(1, "10:00", "11:00")
    site.work()
    site.controls().power_on(site.desktop(1)["uuid"])

    site.jump("10:00")
    site.jump("10:58")

    assert (site.state(booking), site.devices()) == ("missed", [])
    assert site.domain(1).state is DomainState.RUNNING


def test_a_device_made_for_a_later_booking_gives_way_to_start_now(site):
    site.apply(campus())
    site.book(1, "10:00", "11:00")
    site.jump("09:58:30")

    assert site.api("u2", "POST", "/desktops/d2/start", minutes=1)[0] == 202
    site.run_until("09:58:40")
    assert site.domain(2).state is DomainState.RUNNING
    site.run_until("10:00")
    assert (site.domain(1).state, site.domain(2).state) == ("running", "stopped")


def test_access_is_checked_again_at_the_start(site):
    site.apply(campus())
    booking = site.book(1, "10:00", "11:00")
    site.apply({"resources": [{"profile": "A40-48Q", "share": {"users": ["u2"]}}]})

    site.jump("10:00")

    assert (site.state(booking), site.devices()) == ("cancelled", [])
    assert "no longer have access" in site.notices("u1", "cancelled")[0]


def test_deleting_a_running_desktop_frees_everything_and_keeps_history(site):
    site.apply(campus())
    running, later = site.book(1, "10:00", "11:00"), site.book(1, "12:00", "13:00")
    site.jump("10:00")

    assert site.api("u1", "DELETE", "/desktops/d1")[0] == 204
    site.work()

    assert (site.state(running), site.state(later), site.devices()) == ("finished", "cancelled", [])
    with site.host() as host:
        assert len(host.inventory().domains) == 2
    assert site.api("u1", "POST", "/desktops", name="d1", profile="A40-48Q")[0] == 201


def test_access_is_checked_between_back_to_back_bookings_too(site):
    site.apply(campus())
    first, second = site.book(1, "10:00", "11:00"), site.book(1, "11:00", "12:00")
    site.jump("10:00")
    site.apply({"resources": [{"profile": "A40-48Q", "share": {"users": ["u2"]}}]})

    site.jump("10:58")

    assert (site.state(first), site.state(second), site.devices()) == ("finished", "cancelled", [])


def test_a_new_grace_applies_to_bookings_already_made(site):
    site.apply(campus(grace_seconds=5))
    booking = site.book(1, "10:00", "11:00")
    site.jump("10:00")

    site.apply({"grace_seconds": 600})
    site.jump("10:50")

    assert site.state(booking) == "finished"


def test_a_former_owners_displaced_booking_does_not_come_back(site):
    site.apply(campus())
    booking = site.book(1, "10:00", "11:00")
    site.api("root", "POST", "/cards/1/fault")

    site.apply({"desktops": [{"name": "d1", "owner": "u2", "profile": "A40-48Q"}]})
    site.api("root", "POST", "/cards/1/restore")

    assert site.state(booking) == "cancelled"
