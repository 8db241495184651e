"""The readers against real servers. No GPU or compute node is real: the tests describe them."""

import json
import signal
from datetime import timedelta
from functools import partial

import pytest
from sqlalchemy import select

from bookables.db import db, writing
from bookables.models.fleets import CapacitySample, ClusterNode, Fleet
from bookables.services.resources import clusters
from hypervisor.clusters import kubernetes, slurm
from hypervisor.clusters.kubernetes_nodes import HAMI
from hypervisor.errors import HostError, HostUnreachable
from tests.support.clusters import Slurm, running_kubernetes
from tests.support.inline import InlineSite
from tests.support.live import BOOKABLES
from tests.support.sites import campus, eventually

pytestmark = pytest.mark.slow


def add_fleet(site, kind, config):
    site.apply(campus(people=1))
    (site.settings.home / "clusters").mkdir()
    (site.settings.home / "clusters" / "config").symlink_to(config)
    status, fleet = site.api("root", "POST", "/fleets", name="hpc", kind=kind, config="config")
    assert (status, fleet["status"], fleet["cards"], fleet["node_count"]) == (
        201,
        "unknown",
        None,
        None,
    )
    return fleet["id"]


def read(site, fleet_id):
    fleet = site.api("root", "GET", f"/fleets/{fleet_id}")[1]
    return fleet, {node["name"]: node for node in fleet["nodes"]}


def poll(site, fleet_id):
    with site.app.app_context():
        clusters.poll(fleet_id)
    return read(site, fleet_id)


def let_three_polls_pass(site):
    with site.app.app_context(), writing():
        for kind in (Fleet, ClusterNode):
            for row in db.session.scalars(select(kind).where(kind.read_at.is_not(None))):
                row.read_at -= 3 * clusters.POLL_INTERVAL + timedelta(seconds=1)


@pytest.mark.long
def test_a_worker_reads_slurm_and_keeps_its_nodes_when_the_controller_goes(
    live, tmp_path, monkeypatch
):
    gres = {"whole": "gpu:a100:4,shard:16", "cut": "gpu:a100:2,gpu:1g.10gb:7", "new": "gpu:2"}
    # The controller expects no slurmd to answer for a cloud node.
    cluster = Slurm(tmp_path, {name: f"State=CLOUD Gres={text}" for name, text in gres.items()})
    # No web process is needed.
    live.api = partial(InlineSite.api, live)
    live.environment |= cluster.environment
    for name, value in cluster.environment.items():
        monkeypatch.setenv(name, value)
    fleet_id = add_fleet(live, "slurm", cluster.config)
    with cluster.running():
        # As their slurmd would on registering. The node "new" never does.
        for name in ("whole", "cut"):
            assert not cluster.control("update", f"NodeName={name}", f"Gres={gres[name]}").stderr
        cluster.control("update", "NodeName=cut", "State=DRAIN", "Reason=a loud fan")
        live.start_redis()
        live.start("scheduler", *BOOKABLES, "scheduler")
        live.start("worker", *BOOKABLES, "worker")
        eventually(lambda: read(live, fleet_id)[1], 120)
        fleet, nodes = read(live, fleet_id)
        as_text = slurm.parse_text(cluster.control("--oneliner", "show", "nodes").stdout)
        assert as_text == slurm.read(cluster.config)
    assert (fleet["status"], fleet["node_count"], fleet["cards"]) == ("partial", 3, None)
    assert {name: (node["status"], node["cards"]) for name, node in nodes.items()} == {
        "whole": ("fresh", 4),
        "cut": ("fresh", None),
        "new": ("unknown", None),
    }
    assert nodes["whole"]["report"]["gpus"][0]["slices"] == {"shards": 16}
    assert [(g["cards"], g["slices"]) for g in nodes["cut"]["report"]["gpus"]] == [
        (2, {}),
        (None, {"MIG 1g.10gb": 7}),
    ]
    assert nodes["cut"]["report"]["closed"] == "Drain: a loud fan"
    # The same scheduler has counted the site's own cards, and not the cluster's.
    assert set(live.rows(select(CapacitySample.model))) == {"NVIDIA A40"}

    let_three_polls_pass(live)
    fleet, nodes = poll(live, fleet_id)
    assert (fleet["status"], fleet["node_count"]) == ("stale", 3)
    assert (nodes["whole"]["status"], nodes["whole"]["cards"]) == ("stale", 4)
    assert "cannot be reached" in fleet["error"]


def kubernetes_node(name, resources, labels=None, ready="True", annotations=None, **spec):
    capacity = {"cpu": "64", "memory": "512Gi"}
    return {
        "metadata": {
            "name": name,
            "labels": {f"nvidia.com/{key}": str(value) for key, value in (labels or {}).items()},
            "annotations": annotations or {},
        },
        "spec": spec,
        "status": {
            "capacity": capacity | {f"nvidia.com/{k}": str(n) for k, n in resources.items()},
            "conditions": [{"type": "Ready", "status": ready}],
        },
    }


def card_labels(product, count, **more):
    return {"gpu.product": product, "gpu.count": count} | {f"gpu.{k}": v for k, v in more.items()}


T4 = {"type": "NVIDIA-Tesla T4", "count": 10, "devmem": 15360, "health": True}
# Each with the cards, and the slices, that it has.
NODES = [
    (kubernetes_node("plain", {"gpu": 8}, card_labels("H100", 8), unschedulable=True), 8, {}),
    (kubernetes_node("cpu", {}), 0, None),
    (
        kubernetes_node("shared", {"gpu": 1000}, card_labels("T4-SHARED", 4, replicas=250)),
        4,
        {"time-slicing replicas": 1000},
    ),
    (
        kubernetes_node("renamed", {"gpu": 0, "gpu.shared": 8}, card_labels("T4", 2, replicas=4)),
        2,
        {"time-slicing replicas": 8},
    ),
    (
        kubernetes_node("single", {"gpu": 14}, card_labels("A100-MIG-1g.5gb", 14)),
        None,
        {"MIG 1g.5gb": 14},
    ),
    (
        kubernetes_node("mixed", {"gpu": 1, "mig-1g.5gb.me": 1}, card_labels("A100", 2)),
        2,
        {"MIG 1g.5gb.me": 1},
    ),
    (
        kubernetes_node("hami", {"gpu": 20}, annotations={HAMI: json.dumps([T4, T4])}),
        2,
        {"HAMi shares": 20},
    ),
    (
        kubernetes_node(
            "hami-old", {"gpu": 10}, annotations={HAMI: "GPU-1,10,15360,100,NVIDIA-T4,0,true:"}
        ),
        1,
        {"HAMi shares": 10},
    ),
    (kubernetes_node("unlabelled", {"gpu": 4}), None, {"nvidia.com/gpu": 4}),
]


@pytest.mark.long
def test_kubernetes_is_read_under_a_role_that_can_only_list_nodes(site, tmp_path):
    with running_kubernetes(tmp_path) as cluster:
        config = cluster.kubeconfig("reader")
        fleet_id = add_fleet(site, "kuberay", config)
        fleet, _ = poll(site, fleet_id)
        assert (fleet["status"], fleet["node_count"], fleet["cards"]) == ("fresh", 0, 0)

        for node, _, _ in NODES:
            cluster.create("/api/v1/nodes", node)
        assert cluster.call("reader", "DELETE", "/api/v1/nodes/cpu").status_code == 403
        fleet, nodes = poll(site, fleet_id)
        assert (fleet["status"], fleet["node_count"], fleet["cards"]) == ("fresh", 9, None)
        for node, cards, slices in NODES:
            found = nodes[node["metadata"]["name"]]
            assert found["cards"] == cards, found
            assert next((g["slices"] for g in found["report"]["gpus"]), None) == slices, found
        assert nodes["plain"]["report"]["closed"] == "Cordoned"
        assert nodes["plain"]["first_report"]["memory_mib"] == 512 * 1024
        assert kubernetes.read(config, page_size=2) == kubernetes.read(config)

        page = site.pages("root").get(f"/admin/capacity?tab=fleets/{fleet_id}").text
        assert "At least 19" in page and "8 × H100" in page
        assert not any(word in page for word in ("Drain", "Revoke", "join token"))
        status, refusal = site.api("root", "POST", f"/fleets/{fleet_id}/drain", node="plain")
        assert status == 409 and "only reads" in refusal["detail"]

        cluster.call("admin", "DELETE", "/api/v1/nodes/cpu")
        cluster.create("/api/v1/nodes", kubernetes_node("lost", {}, ready="Unknown"))
        cluster.create("/api/v1/nodes", kubernetes_node("odd", {}, annotations={HAMI: "[{"}))
        fleet, nodes = poll(site, fleet_id)
        assert fleet["status"] == "partial" and "cpu" not in nodes
        assert (nodes["lost"]["status"], nodes["odd"]["status"]) == ("stale", "unknown")

        with pytest.raises(HostError, match="does not let this account"):
            kubernetes.read(cluster.kubeconfig("nobody"))
        cluster.process.send_signal(signal.SIGSTOP)
        with pytest.raises(HostUnreachable, match="did not answer in time"):
            kubernetes.read(config, seconds=0.5)
    let_three_polls_pass(site)
    fleet, nodes = poll(site, fleet_id)
    assert (fleet["status"], fleet["node_count"], nodes["plain"]["cards"]) == ("stale", 10, 8)
