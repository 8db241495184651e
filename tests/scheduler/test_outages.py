"""What the site tells people of an outage, and of a booking that it could not start."""

from datetime import timedelta

import pytest
from sqlalchemy import select

from bookables.models.tasks import Heartbeat, Part
from bookables.services.monitoring import site_health
from tests.support import bad_rows, system_clock
from tests.support.live import BOOKABLES
from tests.support.sites import campus, eventually


@pytest.fixture
def run_for(site, monkeypatch):
    """Lets time pass, during which only the given parts have heartbeats."""
    system_clock.install(site.settings.home, monkeypatch.setattr)

    def run(seconds, parts, step=15):
        for _ in range(0, seconds, step):
            system_clock.move(site, timedelta(seconds=step))
            with site.app.app_context():
                site_health.beat(parts)

    run(15, list(Part))
    return run


@pytest.mark.parametrize(
    ("working", "notice", "cause"),
    [
        ([Part.SCHEDULER, Part.WORKERS], "Redis was down", "Redis, which carries"),
        ([Part.WORKERS], "The scheduler was down", "The scheduler was not running"),
        ([Part.SCHEDULER, Part.REDIS], "The workers were down", "No worker was running"),
        ([Part.SCHEDULER, Part.REDIS, Part.WORKERS], "Due work was not handed out", "not reaching"),
    ],
)
def test_an_outage_leaves_one_notice_and_is_named_by_the_booking_that_it_cost(
    site, run_for, working, notice, cause
):
    site.apply(campus())
    site.work()
    site.book(1, "08:01", "08:02")

    run_for(150, working)
    run_for(15, list(Part))
    site.work()

    (told,) = site.notices("root", "outage")
    assert told.startswith(notice) and "08:00–08:03" in told
    assert cause in site.notices("u1", "missed")[0]


def test_a_booking_names_its_node_although_that_answers_again(site):
    site.apply(campus())
    site.work()
    site.book(1, "10:00", "11:00")
    site.controls().set_unreachable(True)
    site.jump("10:00")
    site.controls().set_unreachable(False)

    site.jump("10:59")

    assert "Its node, node-1, is not answering" in site.notices("u1", "missed")[0]


def test_a_booking_names_the_error_that_kept_its_device_from_being_made(site):
    site.apply(campus())
    site.work()
    booking = site.book(1, "10:00", "11:00")
    site.controls().fail_create(site.cards()[0].uid, times=100)
    site.jump("10:00")
    error = site.api("root", "GET", f"/tasks?booking_id={booking}&kind=prepare")[1]["items"][0]

    site.jump("10:58")

    assert site.notices("u1", "missed")[0].endswith(error["error"])


def test_a_booking_blames_no_part_that_was_running(site, run_for):
    site.apply(campus())
    site.book(1, "08:01", "08:02")
    run_for(150, list(Part))

    site.work()

    assert site.notices("u1", "missed")[0].endswith("ran out before the site had started it.")


@pytest.mark.long
@pytest.mark.slow
def test_the_real_scheduler_reports_a_redis_outage_and_work_that_no_worker_takes(live):
    def age(*parts):
        for part in parts:
            (beat,) = live.rows(select(Heartbeat).filter_by(part=part))
            earlier = beat.real_at - timedelta(seconds=150)
            bad_rows.change(live, Heartbeat, Heartbeat.part == part, real_at=earlier)

    def readiness():
        # This stands for workers that are running, but are connected to another Redis.
        with live.app.app_context():
            site_health.beat([Part.WORKERS])
        response = live.app.test_client().get("/readyz")
        return response.status_code, response.json["down"]

    def wait_for_heartbeats(count):
        seen = set()
        query = select(Heartbeat.real_at).filter_by(part=Part.SCHEDULER)
        eventually(lambda: seen.update(live.rows(query)) or len(seen) > count)

    live.start_redis()
    live.start("scheduler", *BOOKABLES, "scheduler")
    eventually(lambda: readiness() == (200, []))
    live.apply(campus())
    eventually(lambda: live.redis.keys("rq:queue:*"))
    wait_for_heartbeats(1)
    age(Part.DISPATCH)
    assert readiness() == (503, ["dispatch"])

    live.stop("redis")
    wait_for_heartbeats(2)
    age(Part.REDIS)
    live.start_redis()
    eventually(lambda: any("Redis was down" in text for text in live.notices("root", "outage")))
