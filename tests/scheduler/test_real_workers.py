"""The real scheduler, two RQ workers and Redis, on a simulated node."""

import pytest

from bookables.jobs.scheduler import job_queue
from bookables.services.base.site import get_site
from tests.support.sites import campus, eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def running(live):
    live.apply(campus(also=["A40-16Q"]))
    live.start_redis()
    live.start_jobs()
    live.start_web(processes=1)
    return live


def test_the_only_seat_passes_on_although_its_guest_ignores_shutdown(running):
    site = running
    first, second = site.book(1, "10:00", "11:00"), site.book(2, "11:00", "12:00")
    site.set_clock("10:00")
    eventually(lambda: site.desktop(1)["state"] == "running")
    site.controls().ignore_shutdown(site.desktop(1)["uuid"])
    site.set_clock("10:58")
    eventually(lambda: site.desktop(1)["progress"] == "Shutting down.")

    # The card lets go slowly, so the second owner has a wait to see.
    site.controls().fail_remove(site.cards()[0].uid, times=1000)
    site.set_clock("10:59:45")
    eventually(lambda: site.desktop(1)["state"] == "stopped")
    site.set_clock("11:00")
    eventually(lambda: "previous session" in (site.desktop(2)["progress"] or ""))
    site.controls().fail_remove(site.cards()[0].uid, times=0)
    site.advance(60)

    eventually(lambda: site.desktop(2)["state"] == "running")
    assert (site.state(first), site.state(second), len(site.devices())) == ("finished", "active", 1)


@pytest.mark.long
def test_after_an_outage_with_redis_emptied_everything_converges(running):
    site = running
    site.apply(campus(profile="A40-16Q"))
    spans = [("10:00", "11:00"), ("10:55", "11:10"), ("11:15", "12:00")]
    a, b, c = (site.book(number, *span) for number, span in enumerate(spans, 1))
    site.set_clock("10:00")
    eventually(lambda: site.desktop(1)["state"] == "running")
    site.set_clock("10:50")
    eventually(lambda: site.notices("u1", "ending"))

    site.stop_jobs()
    site.redis.flushall()
    site.set_clock("11:20")
    eventually(lambda: site.down() == ["scheduler", "workers"])
    site.start_jobs()

    eventually(lambda: site.state(a) == "finished" and site.desktop(3)["state"] == "running")
    assert (site.state(b), site.state(c), len(site.devices())) == ("missed", "active", 1)
    assert [site.domain(number).state for number in (1, 2)] == ["stopped", "stopped"]
    assert [len(site.notices(user, "ending")) for user in ("u1", "u2")] == [1, 0]
    assert len(site.notices("u2", "missed")) == 1
    assert any("scheduler was down" in n and "11:20" in n for n in site.notices("root", "outage"))


def test_with_redis_down_bookings_are_kept_and_start_when_it_returns(running):
    site = running
    eventually(lambda: not site.down())
    site.stop("redis")

    assert site.down() == ["redis"]
    assert site.api("u1", "POST", "/desktops/d1/start", minutes=30)[0] == 202
    site.start_redis()

    eventually(lambda: site.desktop(1)["state"] == "running")
    assert all(process.poll() is None for process in site.processes.values())


def test_jobs_that_the_release_left_in_the_queue_do_no_harm(live):
    live.apply(campus())
    live.start_redis()
    with live.app.app_context():
        queue = job_queue(get_site().key, timeout=5)
    # The release queued these two functions. The first has moved to another module since.
    moved = queue.enqueue("bookables.services.clusters.poll", 1)
    kept = queue.enqueue("bookables.jobs.job.run_claim", "a claim that has lapsed")

    live.start_jobs(workers=1)
    live.start_web(processes=1)

    eventually(lambda: kept.get_status() in ("finished", "failed"))
    assert (moved.get_status(), kept.get_status()) == ("failed", "finished")
    assert live.api("u1", "POST", "/desktops/d1/start", minutes=30)[0] == 202
    eventually(lambda: live.desktop(1)["state"] == "running")
