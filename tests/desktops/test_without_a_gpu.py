"""Desktops that run with no GPU, in memory that no booking needs."""

import pytest

from tests.support.disks import ok
from tests.support.sites import at, campus, rule


def small_node(site, **limits):
    """The node has memory for two of its four desktops."""
    document = campus(profile="A40-4Q", people=4, host_reserve_mib=0)
    document["rules"] = [rule(forbid_time=0, max_time=600, no_gpu_minutes=60, **limits)]
    # 90% of 64 GiB, less the card's 45 to 48, leaves between 9 and 13.
    document["nodes"][0]["memory_gib"] = 64
    for desktop in document["desktops"]:
        desktop["memory_mib"] = 4600
    site.apply(document)
    site.work()


def start(site, number):
    answer = site.api(f"u{number}", "POST", f"/desktops/d{number}/start", restart=False)
    site.work()
    return answer


def states(site):
    return [site.desktop(number)["state"] for number in (1, 2, 3)]


@pytest.mark.both_databases(long=True)
def test_it_runs_for_its_rules_time_and_is_warned_once(site):
    small_node(site)
    ok(start(site, 1))
    desktop = site.desktop(1)
    assert (desktop["state"], desktop["gpus"], desktop["without_gpu"]) == ("running", [], True)

    site.run_until("08:57", step=300)
    assert site.desktop(1)["state"] == "running"
    (warning,) = site.notices("u1", "ending")
    assert "08:58" in warning
    site.run_until("08:59", step=20)
    assert site.desktop(1)["state"] == "stopped" and not site.desktop(1)["without_gpu"]
    ok(start(site, 1))


def test_a_rule_must_allow_it_and_limits_how_many(site):
    site.apply(campus(people=4))
    assert start(site, 1)[0] == 422
    assert "Start without a GPU" not in site.pages("u1").get("/").text

    site.apply({"rules": [rule(no_gpu_minutes=30, no_gpu_items=1)]})
    assert "Start without a GPU" in site.pages("u1").get("/").text
    ok(start(site, 1))
    ok(start(site, 1))
    status, refusal = start(site, 2)
    assert status == 409 and "lets 1 desktops run" in refusal["detail"]

    ok(site.api("u1", "POST", "/desktops/d1/stop", force=True))
    site.work()
    ok(start(site, 2))


def test_the_newest_is_stopped_in_time_for_a_booking_even_if_it_ignores_the_request(site):
    small_node(site)
    ok(start(site, 1)), ok(start(site, 2))
    assert "in use or booked" in start(site, 4)[1]["detail"]
    site.controls().ignore_shutdown(site.desktop(2)["uuid"])
    booking = site.book(3, "08:30", "09:30")

    site.run_until("08:27", step=180)
    assert "a booking needs its memory" in site.notices("u2", "ending")[0]
    assert states(site) == ["running", "running", "stopped"]
    site.run_until("08:29:55")
    assert states(site) == ["running", "stopped", "stopped"]
    site.jump("08:30")

    assert states(site) == ["running", "stopped", "running"] and site.state(booking) == "active"
    assert site.notices("u1", "ending") == []


def test_it_gets_its_time_back_when_the_booking_is_cancelled(site):
    small_node(site)
    ok(start(site, 1)), ok(start(site, 2))
    booking = site.book(3, "08:30", "09:30")
    site.jump("08:20")
    assert site.desktop(2)["shutdown_at"] < at("08:30").isoformat()

    ok(site.api("u3", "DELETE", f"/bookings/{booking}"))
    site.run_until("08:40", step=120)

    assert states(site) == ["running", "running", "stopped"]


def test_start_now_waits_half_a_minute_at_most_and_never_overfills_the_node(site):
    small_node(site)
    ok(start(site, 1)), ok(start(site, 2))
    site.controls().ignore_shutdown(site.desktop(2)["uuid"])

    ok(site.api("u3", "POST", "/desktops/d3/start", minutes=30))
    site.work()
    site.run_until("08:00:25")
    assert site.domain(3).state == "stopped" and site.notices("u2", "ending")
    site.run_until("08:00:35")

    assert states(site) == ["running", "stopped", "running"]


def test_its_own_booking_offers_a_restart_and_takes_nobodys_memory(site):
    small_node(site)
    ok(start(site, 1)), ok(start(site, 2))
    booking = site.book(1, "08:10", "10:00")
    site.run_until("08:11", step=60)
    assert "Restart now" in site.pages("u1").get("/").text and site.notices("u1", "restart")

    ok(site.api("u1", "POST", f"/bookings/{booking}/restart"))
    site.run_until("08:12")
    assert site.desktop(1)["gpus"] and site.notices("u2", "ending") == []

    site.run_until("09:10", step=300)
    assert states(site) == ["running", "stopped", "stopped"]
