"""The released node agent and host helper still work with today's site.

A site is upgraded before its nodes are, so both programs here are built from the released source.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from uuid import uuid4

import pytest
from click.testing import CliRunner

from bookables.cli import bookables
from bookables.services.desktops import adoption
from bookables.services.hardware import catalog
from bookables.services.people import users
from hypervisor.connect import open_host
from hypervisor.errors import CardFull, DeviceInUse, HelperMismatch
from hypervisor.guest_network import GuestNetwork
from hypervisor.helper_client import FEATURES, client_for
from hypervisor.model import Device
from tests.support.release import unpack_release
from tests.support.sites import campus, eventually
from tests.support.standin.cards import A100, L40S, T4, Card
from tests.support.standin.host import StandInHost
from tests.support.threads import run_async

pytestmark = pytest.mark.slow

INSTALL = (
    "Run `bookables helper FILE`, and install the file on the host as "
    "/usr/local/sbin/bookables-helper."
)
RELEASED_VERBS = {
    "version",
    "survey",
    "check",
    "health",
    "console",
    "guest_console",
    "remove",
    "create",
}
# The features that the released helper cannot serve, as `doctor` lists them.
NEWER = "; ".join(feature for verb, feature in FEATURES.items() if verb not in RELEASED_VERBS)
# This is `python -m bookables`, after a check that the packages come from the working folder.
RELEASED_BOOKABLES = [
    sys.executable,
    "-c",
    """
import os, runpy, bookables, hypervisor
for package in (bookables, hypervisor):
    assert package.__path__ == [os.path.abspath(package.__name__)], package.__path__
runpy.run_module("bookables", run_name="__main__")
""",
]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return unpack_release(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def released_helper(source):
    return build_helper(source)


@pytest.fixture
def stand_in():
    """Makes a stand-in host that has this helper file installed, and opens it with the drivers."""
    with ExitStack() as cleanup:

        def make(helper, card):
            rig = cleanup.enter_context(closing(StandInHost(card)))
            rig.install_released_helper(helper)
            return rig, cleanup.enter_context(closing(open_host(rig.config())))

        yield make


def build_helper(source):
    subprocess.run([*RELEASED_BOOKABLES, "helper", "bookables-helper"], cwd=source, check=True)
    return source / "bookables-helper"


def build_changed_helper(source, folder, module, old, new):
    """Builds a helper from a copy of the released source in which one text is replaced."""
    for package in ("bookables", "hypervisor"):
        shutil.copytree(source / package, folder / package)
    path = folder / "hypervisor" / "helper" / module
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))
    return build_helper(folder)


def create(host, card, profile, slot=None, scheduler=None):
    device = Device(str(uuid4()), card.uuid, profile, slot, scheduler)
    host.create_device(device)
    return device


def helper_findings(host):
    return [(found.text, found.fix) for found in host.check() if found.subject == "helper"]


# Each has a card, a profile with its slot and scheduler, and a profile that cannot join it.
MECHANISMS = {
    "mdev": (Card(T4), ["T4-8Q"], "T4-4Q"),
    "mdev on functions": (Card(L40S, vendor_vfio=False), ["L40S-24Q"], "L40S-4Q"),
    "vendor VFIO, mixed sizes": (Card(L40S), ["L40S-4Q", 8, "equal_share"], "L40S-24Q"),
    "MIG": (Card(A100, mig_pending=True), ["A100-3-20C", 4], "A100-PCIE-40GB-whole"),
    "passthrough": (Card(L40S, audio=True), ["L40S-whole"], "L40S-4Q"),
}


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_the_released_helper_creates_lists_and_removes_devices(
    stand_in, released_helper, mechanism
):
    card, wanted, rival = MECHANISMS[mechanism]
    rig, host = stand_in(released_helper, card := replace(card))
    domain = rig.define()

    device = create(host, card, *wanted)
    host.attach(domain, [device])
    host.start(domain)

    (listed,) = host.inventory().cards
    assert (listed.uid, listed.model, listed.devices) == (card.uuid, card.model.name, (device,))
    assert listed.holders == {device.id: domain}
    assert len(card.vgpus) == 1 or set(card.drivers.values()) == {"vfio-pci"}
    with pytest.raises(CardFull):
        create(host, card, rival)

    host.force_off(domain)
    host.detach(domain)
    rig.host_os.lingering = {device.id, card.address, *card.vgpus}
    with pytest.raises(DeviceInUse, match="qemu-system"):
        host.remove_device(device)
    rig.host_os.lingering.clear()
    host.remove_device(device)
    assert (card.vgpus, card.instances, card.visible) == ({}, {}, True)


def test_the_released_helper_is_detected_and_reports_health_and_findings(stand_in, released_helper):
    rig, host = stand_in(released_helper, card := Card(L40S))
    create(host, card, "L40S-4Q")
    rig.host_os.nvml().guests = [("a domain", 512)]
    rig.host_os.kernel_log = "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus"
    rig.host_os.iommu = False

    (health,) = host.health()

    assert (health.uid, health.utilisation_percent) == (card.uuid, 10)
    assert [(guest.vm_id, guest.memory_used_mib) for guest in health.guests] == [("a domain", 512)]
    assert [xid.code for xid in health.xids] == [79]
    findings = {(found.subject, found.text) for found in host.check()}
    assert {("helper", "It answers."), ("IOMMU", "It is off.")} <= findings
    # Where the helper is optional, the site sends `version` to see whether there is one.
    with closing(open_host(replace(rig.config(), needs_helper=False))) as optional:
        assert optional.inventory().has_helper


@pytest.mark.parametrize("guest_port", [None, 5901], ids=["console", "guest_console"])
def test_the_released_helper_relays_a_console(stand_in, released_helper, guest_port):
    rig, _ = stand_in(released_helper, Card(T4))
    # A guest's VNC port must be in 5900-5999, so the server takes a loopback address of its own.
    address = "127.{}.{}.{}".format(*(1 + byte % 254 for byte in uuid4().bytes[:3]))
    with socket.create_server((address, guest_port or 0)) as server:
        server.settimeout(60)
        vnc = f"<graphics type='vnc' listen='{address}' port='{server.getsockname()[1]}'/>"
        rig.host_os.answers["dumpxml"] = [(0, f"<domain id='1'><devices>{vnc}</devices></domain>")]
        rig.host_os.answers["domifaddr"] = [(0, f" vnet0 52:54:00:00:00:01 ipv4 {address}/8")]

        stream = client_for(rig.config()).open_console(str(uuid4()), guest_port)

        with stream, server.accept()[0] as display:
            display.sendall(b"RFB 003.008\n")
            stream.sendall(b"RFB 003.003\n")
            assert stream.recv(12, socket.MSG_WAITALL) == b"RFB 003.008\n"
            assert display.recv(12, socket.MSG_WAITALL) == b"RFB 003.003\n"


def test_a_helper_that_lacks_a_verb_loses_only_that_feature(stand_in, source, site, tmp_path):
    helper = build_changed_helper(source, tmp_path / "older", "verbs.py", '"health": {},', "")
    # libvirt's test driver has 3 GiB, and a node must have room for its card's memory.
    rig, host = stand_in(helper, card := Card(replace(T4, vram_mib=512)))
    too_old = "The host's helper is too old for reading the cards' load and health."

    with pytest.raises(HelperMismatch) as refusal:
        host.health()
    assert str(refusal.value) == f"{too_old} {INSTALL}"

    domain = rig.define()
    site.apply(campus(people=1, nodes=[rig.node("T4-4Q")], desktops=[], host_reserve_mib=0))
    with site.app.app_context():
        root, owner = users.get_user("root"), users.get_user("u1")
        adoption.adopt(root, domain, "d1", owner, catalog.find_resource("T4-4Q"))
    booking = site.book(1, "09:00", "10:00")
    site.jump("09:00")
    site.jump("09:05")
    assert (site.state(booking), len(card.vgpus), rig.domain(domain).isActive()) == ("active", 1, 1)
    # libvirt's test driver has no power button to press, so the guest turns itself off.
    rig.domain(domain).destroy()
    site.jump("10:00")
    assert (site.state(booking), card.vgpus) == ("finished", {})

    unset = dict.fromkeys(("BOOKABLES_DATABASE_URL", "BOOKABLES_REDIS_URL"))
    environment = {"BOOKABLES_HOME": str(site.settings.home), **unset}
    printed = CliRunner().invoke(bookables, ["doctor"], env=environment).output
    assert (
        "  ok   helper: It answers.\n"
        f"  FAIL helper: {too_old.removesuffix('.')}; {NEWER}. Other features are not affected.\n"
        f"       Fix: {INSTALL}\n"
    ) in printed


def test_the_released_helper_lacks_the_gateway_and_doctor_names_that(stand_in, released_helper):
    rig, host = stand_in(released_helper, Card(T4))
    too_old = "The host's helper is too old for apps, files, SSH and RDP in the desktops of a"
    remote = replace(rig.config(), uri="qemu+ssh://node.invalid/system")

    with pytest.raises(HelperMismatch, match=too_old):
        run_async(GuestNetwork().connect(remote, str(uuid4()), 22))

    assert helper_findings(host) == [
        ("It answers.", None),
        (f"The host's helper is too old for {NEWER}. Other features are not affected.", INSTALL),
    ]


def test_a_console_verb_that_the_helper_lacks_is_refused_by_name(stand_in, source, tmp_path):
    helper = build_changed_helper(source, tmp_path, "verbs.py", '"console": {', '"other": {')
    rig, _ = stand_in(helper, Card(T4))

    with pytest.raises(HelperMismatch, match="too old for the console of a desktop on a remote"):
        client_for(rig.config()).open_console(str(uuid4()))


def test_a_helper_of_a_protocol_that_was_never_released_is_to_be_replaced(
    stand_in, source, tmp_path
):
    helper = build_changed_helper(source, tmp_path, "wire.py", "PROTOCOL = 1", "PROTOCOL = 0")
    _, host = stand_in(helper, Card(T4))
    mismatch = "This helper speaks protocol 0. Install the site's own helper."

    assert host.inventory().problem == mismatch
    assert helper_findings(host) == [(mismatch, INSTALL)]


def test_the_released_agent_joins_reports_and_stops_when_revoked(live, source, tmp_path):
    live.apply(campus(people=1, fleets=[{"name": "lab"}]))
    live.start_web(processes=1)
    token = live.api("root", "POST", "/fleets/1/tokens", minutes=10)[1]["token"]
    environment = os.environ | {"BOOKABLES_HOME": str(tmp_path / "node")}
    on_node = {"cwd": source, "env": environment, "stderr": subprocess.PIPE, "text": True}
    join = [*RELEASED_BOOKABLES, "node", "join", live.url, "--fleet=lab", f"--token={token}"]
    join += ["--libvirt=simulated", "--simulate=NVIDIA L40S", "--address=simulated"]

    def listed():
        (node,) = live.api("root", "GET", "/fleets/1")[1]["nodes"]
        return node

    joined = subprocess.run([*join, "--name=gpu-1"], **on_node)
    assert (joined.returncode, joined.stderr) == (0, "")
    assert listed()["name"] == "gpu-1"
    assert [gpus["model"] for gpus in listed()["report"]["gpus"]] == ["NVIDIA L40S"]
    assert "has been used" in subprocess.run([*join, "--name=gpu-2"], **on_node).stderr

    # The node gains a card, of which the site can learn only from a heartbeat.
    identity = tmp_path / "node" / "node.json"
    two_cards = {"simulated_cards": ["NVIDIA L40S"] * 2}
    identity.write_text(json.dumps(json.loads(identity.read_text()) | two_cards))
    agent = subprocess.Popen([*RELEASED_BOOKABLES, "node", "run", "--interval=1"], **on_node)
    live.processes["agent"] = agent
    with agent.stderr:
        assert "Reporting to" in agent.stderr.readline()
        eventually(lambda: len(listed()["report"]["gpus"]) == 2)

        assert live.api("root", "POST", "/fleets/1/revoke", node="gpu-1")[0] == 204
        assert agent.wait(60) == 77
        assert "revoked" in agent.stderr.read()
