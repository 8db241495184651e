import logging

from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import select

from bookables.models.records import Event, Notice
from bookables.models.tasks import Task
from bookables.services.scheduler import retention
from tests.support.sites import campus


def test_metrics_readiness_and_the_log_of_a_failed_step(site, caplog):
    site.apply(campus())
    booking = site.book(1, "10:00", "11:00")
    site.refusal(2, "10:00", "11:00")
    bearer = {"Authorization": f"Bearer {site.token('root')}"}

    def scraped():
        text = site.visitor().get("/metrics", headers=bearer).text
        samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
        return {(s.name.removeprefix("bookables_"), *s.labels.values()): s.value for s in samples}

    assert scraped()["refusals", "A40-48Q"] == 1
    site.controls().fail_create(site.cards()[0].uid)
    with caplog.at_level(logging.WARNING):
        site.jump("10:00")
    assert f"booking {booking}" in caplog.text
    assert scraped()["tasks", "retrying"] == 1

    site.jump("10:00:40")
    found = scraped()
    assert (found["seats_in_use", "A40-48Q"], found["up", "redis"]) == (1, 0)
    assert found["start_delay_seconds", "1"] >= 40
    assert site.visitor().get("/readyz").status_code == 503


def test_old_tasks_and_notices_go_and_history_stays(site):
    site.apply(campus())
    booking = site.book(1, "10:00", "11:00")
    site.jump("12:00")
    events = site.rows(select(Event.id))

    def left_on(day):
        site.set_clock(f"{day} 12:00")
        with site.app.app_context():
            retention.trim()
        tasks = site.rows(select(Task.id).filter_by(booking_id=booking))
        return bool(tasks), bool(site.rows(select(Notice.id)))

    assert [left_on(day) for day in ("2027-05-29", "2027-05-31", "2027-08-29")] == [
        (True, True),
        (False, True),
        (False, False),
    ]
    assert set(site.rows(select(Event.id))) >= set(events)
    assert site.state(booking) == "missed"
