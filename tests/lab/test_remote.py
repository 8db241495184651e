"""The lab as a remote host: libvirt, the helper and the console, all over SSH."""

import json
import subprocess
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from sqlalchemy import select

from bookables.db import writing
from bookables.models.tasks import Task, TaskKind
from bookables.services.base import task_schedule
from bookables.services.desktops import adoption
from bookables.services.hardware import catalog
from bookables.services.people import users
from hypervisor.connect import open_host
from hypervisor.errors import HostError, HostUnreachable
from hypervisor.helper.bundle import VERBS
from hypervisor.helper_client import client_for
from hypervisor.model import HostConfig
from scripts.vfio_lab import remote as remote_setup
from tests.lab.domains import define_bare
from tests.support.live import BOOKABLES
from tests.support.replay import ReplayedOS
from tests.support.sites import campus, eventually

WHOLE = "1234:1111-whole"
FUNCTIONS = ("0000:01:00.0", "0000:01:00.1")


@pytest.fixture(scope="module")
def remote(lab, tmp_path_factory):
    return remote_setup.set_up(lab, tmp_path_factory.mktemp("ssh"))


@pytest.fixture
def config(remote, tmp_path):
    return HostConfig("lab", remote.uri, tmp_path, "lab", lambda: datetime.now(UTC))


def drivers(lab):
    links = " ".join(f"/sys/bus/pci/devices/{address}/driver" for address in FUNCTIONS)
    return [path.rpartition("/")[2] for path in lab.run(f"readlink {links} || true").split()]


def run_desktops(site, moment, *numbers):
    def are_running():
        site.work()
        assert site.rows(select(Task.error).where(Task.error.is_not(None))) == []
        return all(site.desktop(number)["state"] == "running" for number in numbers)

    site.set_clock(moment)
    eventually(are_running, 300)


@pytest.mark.long
def test_bookings_change_profile_and_pass_a_card_through(site, lab, remote):
    site.let_clock_run()
    profiles = ["mdpy-vga", "mdpy-xga", WHOLE]
    domains = [define_bare(lab) for _ in profiles]
    node = {"name": "node-1", "uri": remote.uri, "helper": remote.helper, "profiles": profiles}
    site.apply(campus(nodes=[node], desktops=[], host_reserve_mib=256))
    with site.app.app_context():
        for n, (uuid, profile) in enumerate(zip(domains, profiles, strict=True), 1):
            root, owner = users.get_user("root"), users.get_user(f"u{n}")
            adoption.adopt(root, uuid, f"d{n}", owner, catalog.find_resource(profile))
        # Each call of the helper takes seconds under emulation, and these would never let up.
        with writing():
            task_schedule.skip(
                task_schedule.pending_tasks(Task.kind == TaskKind.INSPECT), "Not in this test."
            )
    first, second = site.book(1, "10:00", "11:00"), site.book(2, "11:00", "12:00")
    whole = site.book(3, "10:00", "11:00")
    assert drivers(lab) == ["virtio-pci"]
    mdev_types = "for d in /sys/bus/mdev/devices/*; do cat $d/mdev_type/name; done"

    run_desktops(site, "10:00", 1, 3)

    assert (lab.run(mdev_types).split(), drivers(lab)) == (["mdpy-vga"], ["vfio-pci"] * 2)
    commands = lab.run("cat /var/log/libvirt/qemu/*.log")
    assert all(f'"host":"{address}"' in commands for address in FUNCTIONS)
    assert '"display":"on","ramfb":true' in commands
    with site.host() as host:
        stream = host.open_console(domains[0])
    stream.settimeout(60)
    with stream, stream.makefile("rb") as screen:
        assert screen.read(12) == b"RFB 003.008\n"
        stream.sendall(b"RFB 003.008\n")
        # One way to authenticate is offered, which is none.
        assert screen.read(2) == b"\x01\x01"

    lab.run(f"virsh 'destroy {domains[0]}; destroy {domains[2]}'")
    run_desktops(site, "11:00", 2)

    assert [site.state(b) for b in (first, whole, second)] == ["finished", "finished", "active"]
    assert (lab.run(mdev_types).split(), drivers(lab)) == (["mdpy-xga"], ["virtio-pci"])
    (gpu,) = site.desktop(2)["gpus"]
    lab.run(f"virsh destroy {domains[1]}")
    lab.run(f"echo 1 >/sys/bus/mdev/devices/{gpu['id']}/remove")


@pytest.mark.long
def test_the_helper_is_found_and_checks_the_host(config):
    with closing(open_host(config)) as host:
        findings = {finding.subject: finding for finding in host.check()}

    assert [finding for finding in findings.values() if finding.fix] == []
    assert findings.keys() >= {"libvirt", "helper", "IOMMU", "mdevctl"}


@pytest.mark.long
def test_the_self_test_sees_each_device_in_a_guest_and_leaves_nothing(live, lab, remote, tmp_path):
    profiles = ["mdpy-vga", "mdpy-xga", WHOLE]
    node = {"name": "node-1", "uri": remote.uri, "helper": remote.helper, "profiles": profiles}
    live.apply(campus(nodes=[node], desktops=[], host_reserve_mib=256))
    file = tmp_path / "bundle.json"

    command = [*BOOKABLES, "selftest", "node-1", "--yes", "--bundle", file]
    subprocess.run(command, env=live.environment, check=True)

    bundle, mdpy = json.loads(file.read_text()), "1b36:000f"
    seen = {row["profile"]: row["seen_as"] for row in bundle["self_test"]["results"]}
    assert seen == {"mdpy-vga": mdpy, "mdpy-xga": mdpy, WHOLE: "1234:1111"}
    assert (lab.run("ls /sys/bus/mdev/devices"), drivers(lab)) == ("", ["virtio-pci"])
    assert "selftest" not in lab.run("virsh list --all")
    pool = f"/var/lib/libvirt/images/bookables-{live.host_config().site_id}"
    assert "qcow2" not in lab.run(f"ls {pool}")
    replayed = ReplayedOS(bundle["host"]["recording"])
    assert {verb: replayed.answer(verb) for verb in VERBS} == bundle["host"]["answers"]


def test_an_unknown_host_key_is_refused(config, remote):
    known = remote.known_hosts.read_text()
    remote.known_hosts.write_text("")
    try:
        with pytest.raises(HostUnreachable, match="Host key verification failed"):
            open_host(config)
        with pytest.raises(HostError, match="Host key verification failed"):
            client_for(replace(config, helper=remote.helper)).call("version")
    finally:
        remote.known_hosts.write_text(known)
