"""The server's clock is set back an hour."""

from datetime import timedelta

import pytest
from sqlalchemy import select

from bookables import clock
from bookables.models.bookings import GpuSession
from bookables.models.hardware import Node
from bookables.models.samples import CardSample
from bookables.models.tasks import Part
from bookables.services.base import outages
from bookables.services.monitoring import site_health
from bookables.services.scheduler import dispatch
from bookables.services.scheduler.clock_changes import ClockWatcher
from tests.support import system_clock
from tests.support.sites import campus

pytestmark = pytest.mark.both_databases(long=True)
HOUR = timedelta(hours=1)


@pytest.fixture
def move_clocks(site, monkeypatch):
    """Moves the real time and the site's together, and lets a restarted scheduler notice it."""
    system_clock.install(site.settings.home, monkeypatch.setattr)

    def move(step):
        with site.app.app_context():
            site_health.beat([Part.SCHEDULER])
            system_clock.move(site, step)
            ClockWatcher().check()

    return move


@pytest.fixture
def session(site):
    site.apply(campus())
    booking = site.book(1, "10:00", "11:00")
    site.jump("10:00")
    site.jump("10:30")
    return booking


def test_a_session_can_be_ended_before_the_scheduler_has_noticed(site, session):
    site.controls().ignore_shutdown(site.desktop(1)["uuid"])
    site.set_clock("09:30")

    assert site.api("u1", "DELETE", f"/bookings/{session}")[0] < 300

    site.run_until("09:32:30", step=30)
    assert (site.state(session), site.devices()) == ("finished", [])
    assert 0 <= site.rows(select(GpuSession.gpu_seconds))[0] <= 150


def test_a_session_keeps_its_seat_and_its_end_and_its_node_is_still_read(
    site, session, move_clocks
):
    move_clocks(-HOUR)

    assert site.refusal(2, "09:40", "09:50")["code"] == "no_capacity"
    site.controls().power_off(site.desktop(1)["uuid"])
    site.run_until("09:30:40", step=20)
    assert site.desktop(1)["state"] == "stopped"
    assert site.now - site.rows(select(Node.read_at))[0] < timedelta(seconds=10)
    assert 0 <= site.now.timestamp() - max(site.rows(select(CardSample.at))) <= 30
    site.jump("10:57")
    assert site.state(session) == "active"
    site.jump("10:58")
    assert site.state(session) == "finished"


def test_a_guest_that_was_asked_to_shut_down_is_forced_off_within_its_grace(
    site, session, move_clocks
):
    site.controls().ignore_shutdown(site.desktop(1)["uuid"])
    site.api("u1", "DELETE", f"/bookings/{session}")
    site.work()

    move_clocks(-HOUR)

    site.run_until("09:32:30", step=30)
    assert (site.state(session), site.devices()) == ("finished", [])


def test_the_claim_of_a_dead_job_still_lapses(site, move_clocks):
    site.apply(campus())
    with site.app.app_context():
        assert dispatch.claim_due()

    move_clocks(-HOUR)
    move_clocks(dispatch.LEASE + timedelta(seconds=1))

    site.work()
    assert site.desktop(1)["state"] == "stopped"


def test_a_heartbeat_from_the_future_is_not_trusted_and_is_written_again(site, move_clocks):
    move_clocks(-HOUR)

    with site.app.app_context():
        assert not outages.last_heartbeats()[Part.SCHEDULER][0]
        site_health.HeartbeatWriter().renew_if_due(Part.SCHEDULER)
        is_alive, at = outages.last_heartbeats()[Part.SCHEDULER]
        assert is_alive and at <= clock.now()
