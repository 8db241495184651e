"""What an operator watches: the metrics, the readiness check and the log."""

import logging

from prometheus_client.parser import text_string_to_metric_families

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
