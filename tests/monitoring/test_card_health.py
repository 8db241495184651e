"""Health and use, read from a local server that speaks the exporter's format."""

from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import select

from bookables.models.bookings import GpuSession
from bookables.models.samples import CardSample
from hypervisor import exporter as dcgm
from hypervisor.errors import HostError
from tests.support.exporter import metrics, running_exporter
from tests.support.sites import at, campus, rule


def wait_for_the_exporter(monkeypatch, seconds):
    reading = partial(dcgm.read_exporter, seconds=seconds)
    monkeypatch.setattr("bookables.services.scheduler.steps.measuring.read_exporter", reading)


@pytest.fixture
def exporter(monkeypatch):
    wait_for_the_exporter(monkeypatch, 60)
    with running_exporter() as server:
        yield server


def watched(site, exporter, **options):
    """Returns a function that has card 1 report values, and lets the site read them."""
    document = campus(**{"cards": 2} | options)
    document["nodes"][0]["exporter"] = exporter.url
    site.apply(document)
    site.work()
    uid = site.cards()[0].uid

    def report(rounds=1, **values):
        exporter.reply = metrics(uid, **values)
        for _ in range(rounds):
            # An idle node is read half as often.
            site.advance(31 if site.devices() else 61)
            site.work()

    return report


def health(site):
    return [card["health"] for card in site.api("root", "GET", "/cards")[1]["items"]]


def test_a_fatal_xid_cordons_the_node_once(site, exporter):
    report = watched(site, exporter)
    booking = site.book(1, "10:00", "11:00")

    report(XID_ERRORS=79)
    assert (health(site), site.state(booking)) == (["cordoned"] * 2, "displaced")
    assert "fatal Xid 79" in site.notices("root", "cordon")[0]

    site.api("root", "POST", "/nodes/1/acknowledge")
    report(XID_ERRORS=79)
    report(GPU_UTIL=0)
    report(XID_ERRORS=79)
    assert (health(site), site.state(booking)) == (["healthy"] * 2, "confirmed")

    report(XID_ERRORS=0)
    report(XID_ERRORS=79)
    assert len(site.notices("root", "cordon")) == 2


def test_an_applications_xid_never_cordons_and_the_lists_are_settings(site, exporter):
    report = watched(site, exporter, fatal_xids="1-50")
    for code in (13, 31, 43, 79):
        report(XID_ERRORS=code)
    assert health(site) == ["healthy"] * 2

    report(XID_ERRORS=8)
    assert health(site) == ["cordoned"] * 2
    assert site.api("root", "PATCH", "/settings", fatal_xids="79, x")[0] == 422


@pytest.mark.parametrize("metric", ["RETIRED_PENDING", "ROW_REMAP_PENDING", "ECC_DBE_VOL_TOTAL"])
def test_memory_errors_make_one_card_unschedulable_until_they_are_seen_to_clear(
    site, exporter, metric
):
    report = watched(site, exporter)
    booking = site.book(1, "10:00", "11:00")

    report(**{metric: 1})
    report(GPU_UTIL=0)
    assert health(site) == ["unschedulable", "healthy"]
    assert site.api("u1", "GET", f"/bookings/{booking}")[1]["card_ids"] == [2]
    report(**{metric: 0})
    assert health(site) == ["healthy"] * 2


def test_load_on_an_empty_card_is_a_strangers(site, exporter):
    report = watched(site, exporter)
    report(GPU_UTIL=80)
    assert "not ours" in site.api("root", "GET", "/cards/1")[1]["obstacle"]
    report(GPU_UTIL=0)
    assert health(site) == ["healthy"] * 2


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ("<html>Welcome to nginx</html>", "not in Prometheus's format"),
        (b"\xff\xfe\x00", "Cannot read the exporter"),
        ("go_goroutines 7\n", "names no GPU"),
        (503, "status 503"),
        (None, "did not answer"),
        (b"# padding\n" * 500_000, "larger than 4 MiB"),
        (f'DCGM_FI_DEV_GPU_UTIL{{UUID="{"x" * 4_000_000}"}} 1\n', "more than 8,192 characters"),
    ],
    ids=["garbage", "binary", "other", "status", "silence", "oversized", "long label"],
)
def test_a_bad_reply_is_a_gap_and_cancels_nothing(site, exporter, monkeypatch, reply, message):
    report = watched(site, exporter, cards=1)
    site.api("u1", "POST", "/desktops/d1/start", minutes=60)
    site.work()
    report(GPU_UTIL=40)

    exporter.reply = reply
    if reply is None:
        wait_for_the_exporter(monkeypatch, 0.3)
    site.jump("08:05")

    assert message in site.api("root", "GET", "/nodes")[1]["items"][0]["telemetry_error"]
    assert (health(site), site.desktop(1)["state"]) == (["healthy"], "running")
    window = f"from={at('08:00').isoformat()}&to={at('08:05:30').isoformat()}"
    use = site.api("root", "GET", f"/use?{window}")[1]
    assert (use["used"], use["allocated"][-2:]) == ([40] + [None] * 5, [None, 100])


def test_mig_instances_add_up_and_what_is_left_out_is_unknown():
    text = "".join(
        f'DCGM_FI_{name}{{uuid="GPU-1",GPU_I_ID="{key}",GPU_I_PROFILE="{profile}"}} {value}\n'
        for key, profile, load, mib in [(1, "3g.20gb", 1, 100), (2, "4g.20gb", 0.5, 20)]
        for name, value in [("PROF_GR_ENGINE_ACTIVE", load), ("DEV_FB_USED", mib)]
    )
    (card,) = dcgm.parse_metrics(text + 'DCGM_FI_DEV_GPU_TEMP{uuid="GPU-1"} NaN\n')

    assert (card.utilisation_percent, card.memory_used_mib) == (71, 120)
    assert (card.celsius, card.xids, card.repair_pending) == (None, None, None)


@given(st.text() | st.floats().map(lambda value: metrics("GPU-1", GPU_UTIL=value, FB_USED=value)))
def test_any_text_gives_readings_or_a_host_error(text):
    try:
        cards = dcgm.parse_metrics(text)
    except HostError:
        cards = []
    assert all(0 <= (card.utilisation_percent or 0) <= 100 for card in cards)


def test_the_idle_timeout_warns_then_ends_and_use_resets_it(site, exporter):
    report = watched(site, exporter, rules=[rule(idle_minutes=6)])
    site.api("u1", "POST", "/desktops/d1/start", minutes=60)
    site.work()
    report(8, GPU_UTIL=0)
    assert len(site.notices("u1", "idle")) == 1
    assert (
        "Allocation is high and use is low"
        in site.pages("root").get("/admin/monitoring?card=1").text
    )

    report(2, GPU_UTIL=50)
    report(12, GPU_UTIL=1)
    assert site.state(1) == "active"
    report(2, GPU_UTIL=1)

    (session,) = site.rows(select(GpuSession))
    assert (site.state(1), session.end_reason) == ("finished", "idle")
    assert round(session.busy_seconds / 31) == 2


def test_the_idle_timeout_never_fires_where_use_cannot_be_measured(site, exporter):
    report = watched(site, exporter, profile="A40-24Q", rules=[rule(idle_minutes=5)])
    for number in (1, 2):
        site.api(f"u{number}", "POST", f"/desktops/d{number}/start", minutes=60)

    # The card's figure does not say whose the load is, and then there is no figure.
    report(12, GPU_UTIL=1)
    report(12, GPU_TEMP=40)

    assert (site.state(1), site.notices("u1", "idle")) == ("active", [])
    assert site.rows(select(GpuSession.busy_seconds)) == [None, None]


def test_old_readings_are_deleted(site, exporter):
    report = watched(site, exporter, sample_days=1)
    report(2, GPU_UTIL=0)
    site.jump("2027-03-02 09:00")

    assert min(site.rows(select(CardSample.at))) >= at("2027-03-02 09:00").timestamp()


def test_a_reply_that_takes_too_long_to_parse_is_refused(monkeypatch):
    monkeypatch.setattr(dcgm, "MAX_PARSE_SECONDS", 0)
    with pytest.raises(HostError, match="takes more than 0 s"):
        dcgm.parse_metrics('DCGM_FI_DEV_GPU_UTIL{UUID="GPU-1"} 1\n' * 10_000)
