import pytest
from sqlalchemy import select

from bookables.core.devices import resource_type_of
from bookables.core.ledger import NodeMemory
from bookables.db import db, writing
from bookables.models.bookings import GpuSession
from bookables.models.hardware import Card
from tests.support.sites import campus, rule


def change(site, card=1, **values):
    status, body = site.api("root", "PATCH", f"/cards/{card}", **values)
    if status != 200:
        return body["fields"]
    return {effect["booking_id"]: effect["outcome"] for effect in body["effects"]}


def card(site, number=1):
    return site.api("root", "GET", f"/cards/{number}")[1]


def start(site, number, minutes=60):
    status, body = site.api(f"u{number}", "POST", f"/desktops/d{number}/start", minutes=minutes)
    site.work()
    return body.get("code", status)


def test_an_alias_is_short_unique_and_used_everywhere(site):
    site.apply(campus(cards=2))
    change(site, alias="Left")
    assert list(change(site, 2, alias="left")) == list(change(site, 2, alias="x" * 33)) == ["alias"]
    start(site, 1)

    pages = site.pages("root")
    for path in ("/admin/dashboard", "/sessions/1", "/admin/monitoring", "/bookings/1"):
        assert "Left" in pages.get(path).text
        assert "A40 #0" not in pages.get(path).text
    change(site, alias="")
    assert (card(site)["alias"], card(site)["label"]) == (None, "NVIDIA A40 #0")


def test_vram_and_cores_come_from_the_ledger(site):
    site.apply(campus(profile="A40-12Q"))
    start(site, 1)
    start(site, 2)
    assert (card(site)["vram_allocated_mib"], card(site)["cores_percent"]) == (24576, 50)


@pytest.mark.parametrize(
    ("model", "percent"), [("NVIDIA A100-PCIE-40GB", 28.6), ("NVIDIA A30", 50)]
)
def test_a_mig_seats_share_depends_on_the_slices_that_its_card_has(site, model, percent):
    cards = [{"model": "NVIDIA A100-PCIE-40GB", "profiles": ["A100-2-10C"]}]
    node = {"name": "node-1", "uri": "simulated", "simulated_cards": cards}
    site.apply(campus(profile="A100-2-10C", nodes=[node]))
    start(site, 1)
    # An A30 cannot be simulated, so the card only takes its name.
    with site.app.app_context(), writing():
        db.session.get_one(Card, 1).model = model

    assert card(site)["cores_percent"] == percent


def test_a_queued_mode_takes_no_new_session_and_switches_once_empty(site):
    site.apply(campus(profile="A40-12Q"))
    start(site, 1)
    soon, later = site.book(2, "08:30", "09:30"), site.book(3, "12:00", "13:00")
    assert list(change(site, mode="mig")) == ["mode"]

    effects = change(site, mode="memory_slicing")

    assert effects == {1: "finishes", soon: "displaced"}
    assert site.state(later) == "confirmed"
    assert (card(site)["mode"], card(site)["target_mode"]) == ("automatic", "memory_slicing")
    assert start(site, 3, 10) == "no_capacity"
    site.jump("08:59")
    assert (card(site)["mode"], card(site)["target_mode"]) == ("memory_slicing", None)
    site.jump("12:00")
    assert site.devices()[0].slot is not None


def test_cancelling_a_queued_change_brings_the_displaced_back(site):
    site.apply(campus(profile="A40-12Q"))
    start(site, 1)
    later = site.book(2, "12:00", "13:00")
    assert change(site, mode="exclusive")[later] == "displaced"

    site.api("root", "POST", "/cards/1/cancel-change")
    site.jump("08:01")

    assert (card(site)["target_mode"], site.state(later), start(site, 3)) == (
        None,
        "confirmed",
        202,
    )


def apply_mode(site, mode):
    node = {"name": "node-1", "uri": "simulated", "cards": [{"card": "NVIDIA A40", "mode": mode}]}
    return site.apply({"nodes": [node]}).changed


def test_the_site_file_queues_a_mode_while_the_card_is_busy(site):
    site.apply(campus(profile="A40-12Q"))
    start(site, 1)

    assert apply_mode(site, "memory_slicing")

    assert (card(site)["mode"], card(site)["target_mode"]) == ("automatic", "memory_slicing")
    assert (site.state(1), start(site, 2, 10)) == ("active", "no_capacity")
    assert apply_mode(site, "memory_slicing") == []
    site.jump("08:59")
    assert (card(site)["mode"], card(site)["target_mode"]) == ("memory_slicing", None)


def test_the_site_file_cancels_a_queued_mode_by_naming_the_former_one(site):
    site.apply(campus(profile="A40-12Q"))
    start(site, 1)
    change(site, mode="exclusive")

    apply_mode(site, "automatic")

    assert (card(site)["target_mode"], start(site, 2, 10)) == (None, 202)


def test_switch_now_ends_the_sessions(site):
    site.apply(campus())
    start(site, 1)
    assert change(site, mode="exclusive", now=True) == {1: "ended"}
    site.work()
    assert (card(site)["mode"], site.state(1), site.devices()) == ("exclusive", "finished", [])


def test_a_pool_keeps_its_cards_for_its_people(site):
    site.apply(campus(cards=2))
    start(site, 1)
    outsider = site.book(2, "12:00", "13:00")
    pool = site.api("root", "POST", "/pools", name="Lab", share={"users": ["u3"]})[1]["id"]

    assert change(site, pool_id=pool) == {1: "finishes", outsider: "moved"}
    assert (card(site)["pool"], card(site)["target_pool"]) == (None, "Lab")
    assert site.refusal(1, "12:00", "13:00")["code"] == "no_capacity"
    member = site.book(3, "12:00", "13:00")
    narrowed = site.api("root", "PUT", f"/pools/{pool}", name="Lab", share={})[1]
    assert [(e["booking_id"], e["outcome"]) for e in narrowed["effects"]] == [(member, "displaced")]


def test_a_fault_settles_sessions_returns_time_and_heals(site):
    site.apply(campus(cards=2, rules=[rule(forbid_time=0, weekly_hours=2)]))
    start(site, 1, 120)
    moved, lost = site.book(2, "12:00", "13:00"), site.book(3, "12:00", "13:00")
    site.jump("08:30")

    status, body = site.api("root", "POST", "/cards/1/fault")
    assert (status, body["health"], body["sessions"][0]["releasing"]) == (200, "faulty", True)
    site.work()

    (session,) = site.rows(select(GpuSession))
    assert (session.end_reason, round(session.gpu_seconds / 60)) == ("gpu_fault", 30)
    assert "has a fault" in site.notices("u1", "ended")[0]
    assert sorted([site.state(moved), site.state(lost)]) == ["confirmed", "displaced"]
    assert site.ask(1, "15:00", "16:29")[0] == 201

    assert site.api("root", "POST", "/cards/1/restore")[1]["health"] == "healthy"
    assert site.state(moved) == site.state(lost) == "confirmed"


def test_a_quota_is_rounded_up_to_a_profile_and_stays_for_the_session(site):
    site.apply(campus(profile="A40-4Q", also=["A40-12Q", "A40-24Q"]))
    change(site, mode="memory_slicing")
    site.work()

    def launch(number, gib):
        body = {"minutes": 30, "card_id": 1, "quota_mib": gib * 1024}
        return site.api(f"u{number}", "POST", f"/desktops/d{number}/launch", **body)[1]

    assert launch(1, 13)["profile"] == "A40-24Q"
    assert launch(2, 5)["profile"] == "A40-12Q"
    assert launch(3, 13)["fields"] == {"quota_mib": "Choose from 4 to 12 GiB."}
    site.work()
    assert site.change(1, 1, end="09:00")[1]["profile"] == "A40-24Q"
    assert sorted(device.profile for device in site.devices()) == ["A40-12Q", "A40-24Q"]
    assert ">d1" not in site.pages("u3").get("/desktops/3/launch").text


def test_memory_at_a_launch_in_time_slicing():
    memory = NodeMemory(round(46.89 * 1024), round(7.41 * 1024), (20 + 16) * 1024)
    assert round(memory.short_mib / 1024, 2) == 1.21


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("Tesla T4", "NVIDIA"),
        ("NVIDIA GB10", "NVIDIA GB10"),
        ("Apple M4 Max", "Apple M-series"),
        ("AMD RYZEN AI MAX+ 395 w/ Radeon 8060S", "AMD Strix Halo"),
        ("AMD EPYC 9554", "Other GPU"),
    ],
)
def test_resource_types(name, kind):
    assert resource_type_of(name) == kind


def test_a_built_in_gpu_is_shown_and_never_offered(site):
    node = {"name": "spark", "uri": "simulated", "simulated_cards": [{"model": "NVIDIA GB10"}]}
    site.apply({"nodes": [node], "users": [{"username": "root", "role": "admin"}]})

    page = site.pages("root").get("/admin/devices").text
    assert "Cannot be given to a VM" in page
    assert "For desktops that may run with no GPU" in page
    assert card(site)["health"] == "not_for_vms"
