from datetime import timedelta

import pytest
from sqlalchemy import update

from bookables import clock
from bookables.db import db, writing
from bookables.models.hardware import Card, Node
from bookables.services.admin.sitefile.schema import BadSiteFile
from tests.support.sites import at, campus

CARD = [{"model": "NVIDIA A40", "profiles": ["A40-48Q"]}]
SECOND_NODE = {"name": "node-2", "uri": "simulated", "fleet": "lab", "simulated_cards": CARD}


@pytest.fixture(autouse=True)
def one_card(site):
    site.apply(campus())
    site.work()


def outcomes(answer):
    return [(effect["desktop"], effect["outcome"]) for effect in answer[1]["effects"]]


def set_all(site, kind, **values):
    with site.app.app_context(), writing():
        db.session.execute(update(kind).values(**values))


def start_now(site, number):
    return site.api(f"u{number}", "POST", f"/desktops/d{number}/start", minutes=30)


def test_a_fleet_takes_only_the_people_to_whom_it_is_visible(site):
    site.apply(
        {"users": [{"username": "u1", "groups": ["cad"]}, {"username": "u2", "category": "art"}]}
    )
    kept, lost = site.book(1, "10:00", "11:00"), site.book(3, "11:00", "12:00")
    share = {"groups": ["cad"], "categories": ["art"]}
    preview = site.api("root", "PATCH", "/fleets/1?dry_run=true", share=share)
    assert outcomes(preview) == [("d3", "displaced")] and site.state(lost) == "confirmed"
    site.api("root", "PATCH", "/fleets/1", share=share)
    site.work()
    assert (site.state(kept), site.state(lost)) == ("confirmed", "displaced")
    site.book(2, "13:00", "14:00")
    assert site.refusal(3, "15:00", "16:00")["code"] == "no_capacity"
    span = f"from={at('15:00').isoformat()}&to={at('16:00').isoformat()}"
    for username, free in (("u1", 1), ("u3", 0)):
        _, body = site.api(username, "GET", f"/availability?profile=A40-48Q&{span}")
        assert [item["free"] for item in body["items"]] == [free]
    assert site.api("u3", "POST", "/desktops", name="new", profile="A40-48Q")[0] == 422


def test_the_form_shows_what_narrowing_a_fleet_costs(site):
    booked, pages = site.book(1, "10:00", "11:00"), site.pages("root")
    path, fields = "/admin/capacity/fleets/1", {"name": "default", "share": "everyone:"}
    assert 'value="serving" checked' in pages.get(path).text
    assert "d1" in pages.post(path, **fields, capabilities="training").text
    assert site.state(booked) == "confirmed"
    pages.confirm(path, **fields, capabilities="training")
    assert site.api("root", "GET", "/fleets/1")[1]["capabilities"] == ["training"]
    assert site.state(booked) == "displaced"


def test_a_desktop_lands_only_on_a_fleet_that_allows_its_purpose(site):
    lab = {"name": "lab", "capabilities": ["training"]}
    site.apply({"fleets": [lab, {"name": "default", "capabilities": ["desktops"]}]})
    site.apply({"nodes": [SECOND_NODE]})
    site.book(1, "10:00", "11:00")
    assert site.refusal(2, "10:00", "11:00")["code"] == "no_capacity"
    new = {"name": "d4", "profile": "A40-48Q"}
    status, body = site.api("u2", "POST", "/desktops", **new, purpose="serving")
    assert status == 422 and "for serving" in body["detail"]
    site.pages("u2").post("/desktops/new", **new, template=1, gpu_count=1, purpose="training")
    assert site.desktop(4)["purpose"] == "training"
    assert site.api("u2", "POST", "/desktops/d4/start", minutes=30)[0] == 202
    site.work()
    assert (len(site.devices("node-1")), len(site.devices("node-2"))) == (0, 1)


def test_a_drained_node_finishes_its_sessions_and_gives_up_the_rest(site):
    assert start_now(site, 1)[0] == 202
    site.work()
    crowded_out = site.book(2, "10:00", "11:00")
    site.apply({"nodes": [SECOND_NODE]})
    elsewhere = site.book(3, "10:00", "11:00")
    drained = site.api("root", "POST", "/fleets/1/drain", node="node-1")
    assert outcomes(drained) == [("d2", "displaced"), ("d1", "finishes")]
    site.work()
    assert len(site.desktop(1)["gpus"]) == 1
    assert site.change(1, 1, end="09:00")[0] == 409
    site.api("root", "POST", "/fleets/1/undrain", node="node-1")
    site.work()
    assert (site.state(crowded_out), site.state(elsewhere)) == ("confirmed", "confirmed")


def test_a_future_booking_moves_off_a_drained_node(site):
    site.book(1, "10:00", "11:00")
    site.apply({"nodes": [SECOND_NODE]})
    page = site.pages("root").confirm("/admin/capacity/fleets/1/drain", node="node-1")
    assert "Undo drain" in page.text
    site.jump("10:00")
    assert (len(site.devices("node-1")), len(site.devices("node-2"))) == (0, 1)


def test_a_stale_node_takes_future_bookings_but_no_start_now(site):
    set_all(site, Node, polled_at=clock.real_now() - timedelta(seconds=181))
    assert site.api("root", "GET", "/fleets")[1]["items"][0]["status"] == "stale"
    site.book(1, "10:00", "11:00")
    assert start_now(site, 2)[1]["code"] == "capacity_unknown"
    site.jump("08:01")
    assert start_now(site, 2)[0] == 202


def test_an_unknown_card_cancels_nothing_admits_nothing_and_can_be_waited_for(site):
    booked = site.book(1, "10:00", "11:00")
    set_all(site, Card, unreadable="No answer.", obstacle="Its state is unknown.")
    fleet = site.api("root", "GET", "/fleets/1")[1]
    assert (fleet["status"], fleet["cards"]) == ("unknown", None)
    assert site.refusal(2, "12:00", "13:00")["code"] == "capacity_unknown"
    waiting = site.book(2, "12:00", "13:00", wait=True)
    assert (site.state(booked), site.state(waiting)) == ("confirmed", "waiting")
    site.jump("08:01")
    assert (site.state(booked), site.state(waiting)) == ("confirmed", "confirmed")


def test_fleets_that_cannot_be(site):
    for fleet, field in [
        ({"name": "default", "kind": "node"}, "name"),
        ({"name": "k", "kind": "kuberay"}, "config"),
        ({"name": "k", "kind": "kuberay", "config": "../lab.yaml"}, "config"),
        ({"name": "s", "kind": "slurm", "capabilities": ["desktops"]}, "capabilities"),
    ]:
        assert list(site.api("root", "POST", "/fleets", **fleet)[1]["fields"]) == [field]


def test_each_kind_of_fleet_has_only_its_own_machines(site):
    _, local = site.api("root", "POST", "/fleets", name="lab", kind="local")
    assert [node["address"] for node in local["nodes"]] == ["local"]
    assert site.api("root", "POST", "/fleets", name="again", kind="local")[0] == 422
    _, cluster = site.api("root", "POST", "/fleets", name="hpc", kind="slurm")
    for fleet, why in (("lab", "own machine"), ("hpc", "only read")):
        with pytest.raises(BadSiteFile, match=why):
            site.apply({"nodes": [SECOND_NODE | {"fleet": fleet}]})
    assert [site.api("root", "DELETE", f"/fleets/{f['id']}")[0] for f in (local, cluster)] == [
        409,
        204,
    ]
