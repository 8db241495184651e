"""Disks, templates, moves and hooks, on real libvirt daemons and in real guests."""

import os
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from uuid import uuid4
from xml.etree import ElementTree

import pytest

from bookables.db import writing
from bookables.models.templates import ImageState
from bookables.services.desktops import desktops
from bookables.services.scheduler.steps import image_copying
from bookables.services.storage import host_specs, templates
from hypervisor.errors import HostError
from hypervisor.helper_client import HelperClient
from hypervisor.model import BaseImage, DesktopSpec
from tests.support.guests import bootable_image, qemu_img, shell, until
from tests.support.networks import isolated_network
from tests.support.sites import at, campus, eventually

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("storage")]


def ok(answer):
    assert answer[0] < 300, answer
    return answer[1]


def reach(site, number, state):
    return until(site, lambda: (d := site.desktop(number))["state"] == state and d)["uuid"]


def two_nodes(daemon, **more):
    """One seat on each daemon."""
    document = campus(uri="local", people=2, **more)
    document["nodes"].append(document["nodes"][0] | {"name": "node-2", "uri": daemon.uri})
    for desktop in document["desktops"]:
        desktop.setdefault("node", "node-2")
    return document


def defined(raw, uuid):
    return uuid in [domain.UUIDString() for domain in raw.listAllDomains()]


def stored(raw, uuid, path, attribute):
    xml = ElementTree.fromstring(raw.lookupByUUIDString(uuid).XMLDesc())
    return xml.find(path).get(attribute)


def version(site, template_id, number=1):
    versions = ok(site.api("root", "GET", f"/templates/{template_id}"))["versions"]
    return next(v for v in versions if v["number"] == number)


@pytest.mark.long
def test_a_file_is_kept_then_inherited_and_a_reset_spares_only_the_data_disk(real, first):
    site, document = real, campus(uri="local", cards=2, people=1)
    document["users"][1]["role"] = "teacher"
    document["desktops"][0]["data_gib"] = 1
    site.apply(document)
    ok(site.api("u1", "POST", "/desktops/d1/start", minutes=600))
    uuid = reach(site, 1, "running")
    hook = "/etc/bookables/before-shutdown"
    shell(first, uuid, "echo thesis >/home/file; echo results >/data/file")
    # It outlasts the moment in which a guest that was asked at once would be off.
    shell(
        first, uuid, f"printf '#!/bin/sh\\nsleep 2; echo $1 >/data/saved' >{hook}; chmod +x {hook}"
    )

    ok(site.api("u1", "POST", "/desktops/d1/stop", force=False))
    until(site, lambda: site.desktop(1)["state"] == "stopped", step=0)
    saved = ok(site.api("u1", "POST", "/desktops/d1/template", name="Lab"))
    until(site, lambda: version(site, saved["template_id"])["state"] == "ready")
    ok(site.api("u1", "POST", "/desktops", name="d2", profile="A40-48Q", template="Lab"))
    ok(site.api("u1", "POST", "/desktops/d2/start", minutes=600))
    ok(site.api("u1", "POST", "/desktops/d1/start", restart=False))
    child, _ = reach(site, 2, "running"), reach(site, 1, "running")

    kept, hooks_seconds = shell(first, uuid, "cat /home/file /data/saved").split()
    assert kept == "thesis" and 45 <= int(hooks_seconds) <= 60
    assert shell(first, child, "cat /home/file /data/file") == "thesis"

    (seat,) = site.desktop(1)["gpus"]
    ok(site.api("u1", "POST", "/desktops/d1/reset"))
    reach(site, 1, "running")

    assert shell(first, uuid, "cat /home/file /data/file") == "results"
    assert site.domain(1).device_ids == (seat["id"],)
    assert shell(first, child, "cat /home/file") == "thesis"

    until(site, lambda: site.desktop(1)["has_agent"], step=5)
    site.jump("17:50")
    said = eventually(
        lambda: site.work() or shell(first, uuid, "grep -ao 'shuts down at' /dev/vcs1")
    )
    assert said.startswith("shuts down at")


@pytest.fixture
def network(first):
    with isolated_network(first) as (network, subnet):
        yield network.name(), subnet


def test_the_guests_own_vnc_server_is_reached_at_its_leased_address(network, real, first):
    site, (name, subnet) = real, network
    site.apply(campus(uri="local", people=1, templates=[{"name": "Tiny guest", "network": name}]))
    ok(site.api("u1", "POST", "/desktops/d1/start", minutes=600))
    uuid = reach(site, 1, "running")
    # Stands in for a VNC server.
    shell(first, uuid, "nc -ll -p 5901 -e echo RFB from the guest >/dev/null 2>&1 &")
    address = until(site, lambda: site.desktop(1)["address"], step=5)
    eventually(lambda: address in shell(first, uuid, "ip address"))

    with site.host() as host, closing(host.open_guest_vnc(uuid, 5901)) as stream:
        assert stream.getpeername() == (address, 5901)
        assert stream.recv(100) == b"RFB from the guest\n"
        with pytest.raises(HostError, match="No VNC server answers"):
            host.open_guest_vnc(uuid, 5902)
    helper = HelperClient((sys.executable, "-c", "from hypervisor.helper.main import main; main()"))
    with closing(helper.open_console(uuid, 5901)) as stream:
        assert stream.recv(100) == b"RFB from the guest\n"
    with pytest.raises(HostError, match="port is not valid"):
        helper.open_console(uuid, 22)
    assert address.startswith(f"{subnet}.")
    assert ok(site.api("u1", "GET", "/desktops/d1/connection"))["ssh"] == f"ssh u1@{address}"
    assert f"full address:s:{address}:3389" in site.pages("u1").get("/desktops/1/desktop.rdp").text


def pin(site, number, start, end, node):
    """Books while the other node's only card is taken out of service."""
    card = {"node-1": 2, "node-2": 1}[node]
    span = {"start": at(start).isoformat(), "end": at(end).isoformat()}
    ok(site.api("root", "POST", "/plans", card_ids=[card], profile=None, **span))
    return site.book(number, start, end)


@pytest.mark.long
def test_a_shared_desktop_moves_between_daemons_and_never_runs_twice(
    real, daemon, first, second, new_pool
):
    site, (pool, _) = real, new_pool(first, second)
    shared = {"name": pool, "shared": True, "nodes": ["node-1", "node-2"]}
    site.apply(two_nodes(daemon, pools=[shared]))
    pin(site, 1, "08:05", "09:00", "node-1")
    pin(site, 1, "10:00", "11:00", "node-2")
    later = pin(site, 1, "12:00", "13:00", "node-1")

    site.jump("08:05")
    uuid = reach(site, 1, "running")
    shell(first, uuid, "echo thesis >/home/file")
    assert not defined(second, uuid)

    # Even someone who goes round the site cannot start it twice.
    with site.app.app_context():
        spec = host_specs.spec_of(desktops.find_named("d1"))
    with site.host("node-2") as other:
        other.create_desktop(spec)
        with pytest.raises(HostError, match="lock"):
            other.start(uuid)
        other.release_desktop(uuid)

    site.jump("09:00")
    reach(site, 1, "stopped")
    site.jump("10:00")
    reach(site, 1, "running")
    assert shell(second, uuid, "cat /home/file") == "thesis"
    assert not defined(first, uuid)

    with daemon.cut_off():
        site.jump("12:00")
        until(site, lambda: site.notices("root", "node_off"))
        site.run_until("12:01", step=20)
        assert "admin confirms" in site.desktop(1)["progress"]
        assert not defined(first, uuid)
        assert second.lookupByUUIDString(uuid).isActive()
        assert site.api("root", "POST", "/nodes/1/confirm-off")[0] == 409

        second.lookupByUUIDString(uuid).destroy()
        admin = site.pages("root")
        assert "Confirm that it is off" in admin.get("/admin/storage").text
        assert "Confirm that it is off" not in admin.post("/admin/storage/nodes/2/off").text
        reach(site, 1, "running")
        assert site.state(later) == "active"
        assert first.lookupByUUIDString(uuid).isActive()

    until(site, lambda: not defined(second, uuid), step=5)
    until(site, lambda: not site.devices("node-2"), step=5)
    assert first.lookupByUUIDString(uuid).isActive()


def test_firmware_tpm_and_mac_go_with_a_desktop(network, real, daemon, first, second, new_pool):
    site, (pool, folder) = real, new_pool(first, second)
    site.apply(two_nodes(daemon, desktops=[]))
    image = BaseImage(pool, bootable_image(folder / "windows.qcow2").name)
    spec = DesktopSpec(str(uuid4()), f"{pool}-desktop", "CAD", 256, 1, image, network[0], uefi=True)
    with site.host("node-1") as one, site.host("node-2") as two:
        one.create_desktop(spec)
        one.start(spec.uuid)
        one.force_off(spec.uuid)
        mac = stored(first, spec.uuid, "devices/interface/mac", "address")
        state = Path(f"/var/lib/libvirt/swtpm/{spec.uuid}/tpm2/tpm2-00.permall")
        secrets, (nvram,) = state.read_bytes(), folder.glob("*.nvram")
        variables = nvram.stat().st_ino

        one.release_desktop(spec.uuid)
        two.create_desktop(replace(spec, has_disk=True))
        assert stored(second, spec.uuid, "devices/interface/mac", "address") == mac
        two.release_desktop(spec.uuid)
        two.create_desktop(replace(spec, has_disk=True, network=None))
        assert Path(f"/proc/{daemon.process.pid}/root{state}").read_bytes() == secrets
        two.start(spec.uuid)

        assert not state.exists()
        assert str(nvram) in second.lookupByUUIDString(spec.uuid).XMLDesc()
        assert nvram.stat().st_ino == variables
        two.force_off(spec.uuid)
        two.delete_desktop(spec)
    assert [path.name for path in folder.iterdir()] == ["windows.qcow2"]


def test_a_template_is_copied_to_local_pools_and_a_full_one_is_left_clean(
    real, daemon, first, second, new_pool, monkeypatch
):
    monkeypatch.setattr(image_copying, "BLOCK_BYTES", 2**22)
    monkeypatch.setattr(image_copying, "COPY_SLICE_SECONDS", 0)
    site, (pool, folder) = real, new_pool(first)
    new_pool(second, name=pool, folder=daemon.small)
    small = Path(f"/proc/{daemon.process.pid}/root{daemon.small}")
    source = bootable_image(folder / "cad.qcow2", os.urandom(9 * 2**20))
    template = {"name": "CAD", "node": "node-1", "pool": pool, "volume": source.name}
    pools = [{"name": pool, "nodes": ["node-1", "node-2"]}]
    site.apply(two_nodes(daemon, desktops=[], pools=pools, templates=[template | {"disk_gib": 2}]))
    until(site, lambda: version(site, 2)["state"] == "ready")

    (small / "filler").write_bytes(bytes(20 * 2**20))
    ok(site.api("root", "POST", "/templates/2/versions/1/copies", nodes=["node-2"]))
    failed = until(site, lambda: version(site, 2)["copies"][1]["error"])
    assert f"{pool} is full" in failed
    assert [path.name for path in small.iterdir()] == ["filler"]

    desktop = {"name": "d1", "owner": "u1", "profile": "A40-48Q", "template": "CAD"}
    site.apply({"desktops": [desktop | {"node": "node-2"}]})
    assert "is full" in until(site, lambda: site.desktop(1)["error"])
    (small / "filler").unlink()
    reach(site, 1, "stopped")
    (copy,) = small.glob("*.img")
    (overlay,) = small.glob("*.qcow2")
    assert copy.read_bytes() == source.read_bytes()
    assert len(version(site, 2)["checksum"]) == 64
    assert b"virtual size: 2 GiB" in qemu_img("info", overlay)

    # The seat on node-1 is free, and this desktop's disk is not there.
    site.apply({"desktops": [desktop | {"name": "d2", "owner": "u2", "node": "node-2"}]})
    site.book(2, "10:00", "11:00")
    assert "local storage of node-2" in site.refusal(1, "10:00", "11:00")["detail"]

    with source.open("r+b") as file:
        file.seek(5 * 2**20)
        file.write(b"damage")
    with site.app.app_context(), writing():
        damaged = templates.find_named("CAD").current
        damaged.copies[1].state = ImageState.FAILED
    ok(site.api("root", "PATCH", "/settings", keep_deleted_days=0))
    ok(site.api("u1", "DELETE", "/desktops/d1"))
    ok(site.api("u2", "DELETE", "/desktops/d2"))
    ok(site.api("root", "POST", "/templates/2/versions/1/copies", nodes=["node-2"]))
    assert "checksum at 4 MiB" in until(site, lambda: version(site, 2)["copies"][1]["error"])
    assert list(small.iterdir()) == []


def test_pools_that_only_share_a_name_are_not_taken_as_shared(
    real, daemon, first, second, new_pool
):
    site, (pool, _) = real, new_pool(first)
    new_pool(second, name=pool)
    shared = {"name": pool, "shared": True, "nodes": ["node-1", "node-2"]}
    site.apply(two_nodes(daemon, desktops=[], pools=[shared]))

    (notice,) = until(site, lambda: site.notices("root", "storage"))

    assert notice.startswith("node-2 cannot use") and "same files" in notice
