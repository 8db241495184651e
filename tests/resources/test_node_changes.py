"""Renaming, readdressing and removing nodes.

Only simulated nodes are contacted. A node at any other URI is only recorded, or simulated too.
"""

import pytest
from sqlalchemy import select

from bookables.db import db, writing
from bookables.models.desktops import Desktop
from bookables.models.hardware import Node
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.models.templates import ImageCopy, ImageState
from bookables.services.admin.sitefile import node_entries
from bookables.services.admin.sitefile.schema import BadSiteFile
from bookables.services.hardware import catalog
from bookables.services.scheduler.steps import connection, other_nodes
from hypervisor.errors import HostUnreachable
from hypervisor.simulated.host import SimulatedHost
from tests.support.admin_api import admin, outcomes, plan
from tests.support.disks import files_of, finished
from tests.support.filled import REPORT, all_rows
from tests.support.forms import error_beside
from tests.support.sites import campus

ELSEWHERE = "qemu+ssh://gpu.campus.test/system"


def node_entry(name, **more):
    return campus()["nodes"][0] | {"name": name} | more


def pending_on(site, node_id):
    return site.rows(select(Task.kind).filter_by(node_id=node_id, state=TaskState.PENDING))


@pytest.fixture
def one_node(site):
    site.apply(campus(people=2))
    site.work()


def test_a_renamed_node_keeps_its_cards_and_its_running_session(site, one_node):
    running = site.book(1, "08:00", "09:00")
    site.work()
    (card,) = site.cards()
    changed = admin(site, "PATCH", "/nodes/1", name="gpu-a")
    site.apply({"nodes": [node_entry("gpu-a")]})
    site.jump("08:20")

    assert (changed["name"], changed["effects"]) == ("gpu-a", [])
    assert site.cards("gpu-a") == (card,)
    assert [(c["node"], c["health"]) for c in admin(site, "GET", "/cards")["items"]] == [
        ("gpu-a", "healthy")
    ]
    assert (site.state(running), site.desktop(1)["state"]) == ("active", "running")
    site.apply({"nodes": [node_entry("node-1")]})
    (other,) = site.cards("node-1")
    assert (other.uid != card.uid, other.devices) == (True, ())


@pytest.mark.parametrize(
    ("wrong", "field"),
    [
        ({"name": "other"}, "name"),
        ({"uri": "qemu+ext:///system?command=x"}, "uri"),
        ({"uri": ELSEWHERE}, "uri"),
        ({"fleet": "none such"}, "fleet"),
    ],
)
def test_a_refused_change_changes_nothing(site, one_node, wrong, field):
    site.book(1, "08:00", "09:00")
    site.apply({"nodes": [node_entry("other")]})
    before = admin(site, "GET", "/nodes/1")
    status, answer = site.api("root", "PATCH", "/nodes/1", **{"name": "new"} | wrong)

    assert (status, list(answer["fields"])) == (422, [field])
    assert admin(site, "GET", "/nodes/1") == before


def test_a_new_address_is_previewed_and_takes_the_desktops_along(site, one_node):
    booking = site.book(1, "10:00", "11:00")
    pages, form = site.pages("root"), {"name": "node-1", "uri": ELSEWHERE, "fleet": "default"}

    assert error_beside(pages.post("/admin/hypervisors/1/edit", **form | {"uri": "x"}), "uri")
    assert "at the new URI: d1, d2" in pages.post("/admin/hypervisors/1/edit", **form).text
    assert admin(site, "GET", "/nodes/1")["uri"] == "simulated"
    pages.confirm("/admin/hypervisors/1/edit", **form)
    assert site.host_config().uri == ELSEWHERE
    assert (site.state(booking), site.desktop(1)["node"]) == ("confirmed", "node-1")


def test_real_cards_are_never_offered_by_two_nodes(site, monkeypatch):
    monkeypatch.setattr(node_entries.host_specs, "probe", lambda _: HostUnreachable("Not asked."))
    site.apply({"users": [{"username": "root", "role": "admin"}]})
    site.apply({"nodes": [{"name": "gpu", "uri": ELSEWHERE}, {"name": "typo", "uri": "local"}]})
    admin(site, "PATCH", "/nodes/1", name="gpu-a")

    assert site.api("root", "PATCH", "/nodes/2", uri=ELSEWHERE)[0] == 422
    with pytest.raises(BadSiteFile, match="now named gpu-a"):
        site.apply({"nodes": [{"name": "gpu", "uri": ELSEWHERE}]})


@pytest.mark.both_databases(long=True)
def test_removal_ends_sessions_moves_bookings_and_keeps_history(site, one_node):
    running, later = site.book(1, "08:00", "09:00"), site.book(2, "10:00", "11:00")
    plan(site, "A40-48Q", "14:00", "15:00")
    site.apply({"nodes": [node_entry("node-2")]})
    site.work()
    before = all_rows(site)
    preview = admin(site, "DELETE", "/nodes/1?dry_run=true")

    assert all_rows(site) == before
    assert admin(site, "DELETE", "/nodes/1") == preview
    assert outcomes(preview) == {running: "ended", later: "moved"}
    assert (preview["name"], len(preview["removed_plans"])) == ("node-1", 1)
    site.work()
    assert (site.state(running), site.devices(), pending_on(site, 1)) == ("finished", [], [])
    site.jump("10:00")
    assert (site.state(later), site.desktop(2)["node"]) == ("active", "node-2")
    assert [node["name"] for node in admin(site, "GET", "/nodes")["items"]] == ["node-2"]
    assert [card["node"] for card in admin(site, "GET", "/cards")["items"]] == ["node-2"]
    assert "on node-1" in site.pages("u1").get(f"/bookings/{running}").text
    assert site.api("root", "DELETE", "/nodes/1")[0] == 404


def test_desktops_outlast_their_node_and_return_with_its_successor(site, one_node):
    booking, pages = site.book(1, "10:00", "11:00"), site.pages("root")

    assert "only on this node: d1, d2" in pages.post("/admin/hypervisors/1/delete").text
    assert "Removed node-1" in pages.confirm("/admin/hypervisors/1/delete").text
    site.work()
    assert (site.state(booking), site.desktop(1)["state"]) == ("displaced", "missing")
    assert "node-1, has been removed" in pages.get("/desktops/2").text
    assert "disk is not erased" in site.notices("u2", "changed")[0]
    assert site.refusal(2, "12:00", "13:00")["code"] == "no_capacity"
    shown = ["/", "/desktops/1", "/desktops/1/calendar", "/desktops/1/launch", "/admin/devices"]
    shown += ["/admin/capacity", "/admin/planning/list", "/admin/dashboard", f"/bookings/{booking}"]
    assert {path: pages.get(path).status_code for path in shown} == dict.fromkeys(shown, 200)
    admin(site, "DELETE", "/fleets/1")

    site.apply({"nodes": [node_entry("node-1")]})
    site.jump("09:00")
    site.jump("10:00")
    assert (site.state(booking), site.desktop(1)["state"]) == ("active", "running")
    assert site.desktop(2)["state"] == "stopped"


def test_a_dead_node_is_given_up_and_the_admins_are_told_what_is_left(site, one_node):
    running = site.book(1, "08:00", "09:00")
    site.work()
    site.controls().set_unreachable(True)
    site.jump("08:05")
    admin(site, "DELETE", "/nodes/1")
    site.work()

    assert (site.state(running), pending_on(site, 1)) == ("finished", [])
    (alert,) = site.notices("root", "failure")
    assert "d1" in alert
    assert "node-1" not in site.pages("root").get("/status/banner").text


def test_a_removed_node_is_left_alone_after_an_hour(site, one_node):
    uuid = site.desktop(1)["uuid"]
    admin(site, "DELETE", "/nodes/1")
    site.jump("09:30")
    site.api("u1", "DELETE", "/desktops/d1")
    site.work()

    with site.host() as host:
        assert host.domain(uuid).state == "stopped"
    assert "d1" in site.notices("root", "failure")[0]


@pytest.fixture
def shared_storage(site, monkeypatch):
    """d1 is on node-1, in a pool that it shares with node-2, which has a URI of its own."""
    monkeypatch.setattr(connection, "open_host", SimulatedHost)
    site.apply(campus(people=1) | {"desktops": []})
    site.apply({"nodes": [node_entry("node-2")]})
    site.apply({"pools": [{"name": "nfs", "shared": True, "nodes": ["node-1", "node-2"]}]})
    desktop = {"name": "d1", "owner": "u1", "profile": "A40-48Q", "node": "node-1"}
    site.apply({"desktops": [desktop]})
    site.work()
    with site.app.app_context(), writing():
        catalog.find_node("node-2").uri = ELSEWHERE


def test_a_desktop_on_shared_storage_moves_away_once_it_is_off(site, shared_storage):
    with site.app.app_context(), writing():
        db.session.get_one(Desktop, 1).cpu_fallback = True
    admin(site, "POST", "/desktops/d1/start")
    site.work()

    assert site.api("root", "DELETE", "/nodes/1")[0] == 409
    admin(site, "POST", "/desktops/d1/stop", force=True)
    site.work()
    assert "moves to another node" in admin(site, "DELETE", "/nodes/1")["notes"][0]
    site.work()
    assert (site.desktop(1)["node"], site.desktop(1)["state"]) == ("node-2", "stopped")
    assert site.rows(select(Task.state).filter_by(kind=TaskKind.LEAVE_NODE)) == [TaskState.DONE]


def test_a_dead_node_with_shared_desktops_must_be_confirmed_off(site, shared_storage):
    with site.app.app_context(), writing():
        db.session.get_one(Node, 1).error = "No route."

    assert "confirm under Storage" in site.api("root", "DELETE", "/nodes/1")[1]["detail"]
    admin(site, "POST", "/nodes/1/confirm-off")
    admin(site, "DELETE", "/nodes/1")
    assert site.desktop(1)["node"] == "node-2"


def test_an_image_that_only_this_node_has_is_named_and_comes_back(site, one_node):
    site.apply({"templates": [{"name": "CAD", "node": "node-1", "pool": "p", "volume": "v"}]})
    with site.app.app_context(), writing():
        copy = db.session.scalar(select(ImageCopy))
        copy.state = copy.version.state = ImageState.READY

    assert "an image of: CAD" in admin(site, "DELETE", "/nodes/1")["notes"][-1]
    assert site.pages("root").get("/admin/storage").status_code == 200
    site.apply({"nodes": [node_entry("node-2")]})
    (pool,) = admin(site, "GET", "/storage-pools")["items"]
    assert [member["node"] for member in pool["nodes"]] == ["node-2"]
    assert site.rows(select(ImageCopy.node_id)) == [2]


def test_an_agent_follows_a_rename_and_is_revoked_by_removal(site):
    site.apply(campus(people=0, nodes=[], fleets=[{"name": "lab"}]))
    client, token = site.app.test_client(), admin(site, "POST", "/fleets/1/tokens")["token"]
    joining = {"name": "gpu-1", "fleet": "lab", "address": "simulated", "report": REPORT}
    agent = client.post("/api/v1/agents", headers=bearer(token), json=joining).json
    admin(site, "POST", "/fleets/1/confirm", node="gpu-1", address="simulated")

    def heartbeat():
        path, body = f"/api/v1/agents/{agent['id']}/heartbeat", {"report": REPORT, "interval": 20}
        return client.post(path, headers=bearer(agent["credential"]), json=body).status_code

    admin(site, "PATCH", "/nodes/1", name="gpu-a")
    assert heartbeat() < 300
    assert site.api("root", "DELETE", "/fleets/1")[0] == 409
    assert admin(site, "DELETE", "/nodes/1")["notes"] == ["The credential of its agent is revoked."]
    assert heartbeat() == 401
    admin(site, "DELETE", "/fleets/1")


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_the_first_steps_lead_past_a_mistaken_node(site):
    site.apply({"users": [{"username": "root", "role": "admin"}]})
    pages = site.pages("root")
    for name in ("mistaken", "right"):
        admin(site, "POST", "/nodes", name=name, uri="simulated", simulated=["NVIDIA A40"])
    site.controls("mistaken").set_unreachable(True)
    site.work()

    assert "/admin/hypervisors/2#profiles" in pages.get("/").text
    admin(site, "DELETE", "/nodes/2")
    admin(site, "DELETE", "/nodes/1")
    assert 'href="/admin/hypervisors/new">Add a node' in pages.get("/").text


def test_a_deleted_desktop_leaves_a_silent_node_only_once_that_is_off(site, shared_storage):
    site.controls().set_unreachable(True)
    site.advance(400)
    site.work()
    admin(site, "DELETE", "/desktops/d1")
    site.advance(15 * 86400)
    site.work()

    assert site.api("root", "DELETE", "/nodes/1")[0] == 409
    status, refusal = site.api("root", "POST", "/deleted-desktops/1/bring-back")
    assert status == 409 and "may still be running d1" in refusal["detail"]
    assert "d1" in site.pages("root").get("/admin/storage").text

    admin(site, "POST", "/nodes/1/confirm-off")
    admin(site, "POST", "/deleted-desktops/1/bring-back")
    site.work()
    assert (site.desktop(1)["node"], site.desktop(1)["state"]) == ("node-2", "stopped")


def test_another_node_erases_a_removed_nodes_deleted_desktop(site, shared_storage):
    uuid = site.desktop(1)["uuid"]
    admin(site, "DELETE", "/desktops/d1")
    site.work()
    assert admin(site, "DELETE", "/nodes/1")["notes"] == []
    site.work()
    assert files_of(site, uuid)

    site.advance(15 * 86400)
    site.work()
    assert files_of(site, uuid) == []


def test_a_removal_names_the_deleted_desktops_that_only_its_node_has(site):
    site.apply(campus(people=1))
    site.work()
    admin(site, "DELETE", "/desktops/d1")

    (note,) = admin(site, "DELETE", "/nodes/1?dry_run=true")["notes"]
    assert "The deleted desktop d1 has its disk only on this node" in note


def test_a_move_never_displaces_a_booking_that_its_preview_did_not_show(site, monkeypatch):
    for module in (connection, other_nodes):
        monkeypatch.setattr(module, "open_host", SimulatedHost)
    site.apply(campus(people=1))
    site.apply({"nodes": [node_entry("node-2")]})
    site.work()
    with site.app.app_context(), writing():
        catalog.find_node("node-2").uri = ELSEWHERE
    there = {"name": "d2", "owner": "u2", "profile": "A40-48Q", "node": "node-2"}
    site.apply({"users": [{"username": "u2"}], "desktops": [there]})
    site.book(2, "10:00", "11:00")

    assert admin(site, "POST", "/desktops/d1/move", node="node-2")["effects"] == []
    site.advance(1)
    booking = site.book(1, "10:00", "11:00")

    assert "made meanwhile" in finished(site)["error"]
    assert (site.state(booking), site.desktop(1)["node"]) == ("confirmed", "node-1")
