"""`bookables selftest` on the lab as a remote node: real mdevs, real passthrough, real guests."""

import json
import subprocess

import pytest

from hypervisor.helper.bundle import VERBS
from scripts.vfio_lab import remote as remote_setup
from tests.lab.test_remote import WHOLE, drivers
from tests.support.live import BOOKABLES
from tests.support.replay import ReplayedOS
from tests.support.sites import campus

MDPY = "1b36:000f"


@pytest.mark.long
def test_every_profile_is_seen_in_a_guest_and_the_cards_are_left_as_they_were(live, lab, tmp_path):
    remote = remote_setup.set_up(lab, tmp_path)
    profiles = ["mdpy-vga", "mdpy-xga", WHOLE]
    node = {"name": "node-1", "uri": remote.uri, "helper": remote.helper, "profiles": profiles}
    live.apply(campus(nodes=[node], desktops=[], host_reserve_mib=256))
    file = tmp_path / "bundle.json"

    command = [*BOOKABLES, "selftest", "node-1", "--yes", "--bundle", file]
    subprocess.run(command, env=live.environment, check=True, timeout=1500)

    bundle = json.loads(file.read_text())
    seen = {row["profile"]: row["seen_as"] for row in bundle["self_test"]["results"]}
    assert seen == {"mdpy-vga": MDPY, "mdpy-xga": MDPY, WHOLE: "1234:1111"}
    assert (lab.run("ls /sys/bus/mdev/devices"), drivers(lab)) == ("", ["virtio-pci"])
    assert "selftest" not in lab.run("virsh list --all")
    assert "qcow2" not in lab.run(
        f"ls /var/lib/libvirt/images/bookables-{live.host_config().site_id}"
    )
    replayed = ReplayedOS(bundle["host"]["recording"])
    assert {verb: replayed.answer(verb) for verb in VERBS} == bundle["host"]["answers"]
