"""Drives a desktop on real libvirt daemons, and waits until each step has happened."""

from tests.support.admin_api import admin
from tests.support.disks import finished
from tests.support.guests import until
from tests.support.sites import campus, rule


def reach(site, state, name="d1"):
    def arrived():
        desktop = admin(site, "GET", f"/desktops/{name}")
        assert not desktop["error"], desktop["error"]
        return desktop["state"] == state and desktop

    return until(site, arrived)["uuid"]


def start(site, name="d1"):
    admin(site, "POST", f"/desktops/{name}/start", restart=False)
    return reach(site, "running", name)


def stop(site, name="d1"):
    admin(site, "POST", f"/desktops/{name}/stop", force=True)
    reach(site, "stopped", name)


def done(site, name="d1"):
    operation = finished(site, name)
    assert operation["state"] == "done", operation["error"]
    reach(site, "stopped", name)
    return operation


def two_daemons(daemon, pool, **more):
    """Each daemon has a local pool of this name, and desktops may run without a GPU."""
    document = campus(uri="local", people=1, **more)
    document["nodes"].append(document["nodes"][0] | {"name": "node-2", "uri": daemon.uri})
    document["pools"] = [{"name": pool, "nodes": ["node-1", "node-2"]}]
    document["rules"] = [rule(forbid_time=0, max_time=600, no_gpu_minutes=600)]
    for desktop in document["desktops"]:
        desktop["node"] = "node-1"
    return document
