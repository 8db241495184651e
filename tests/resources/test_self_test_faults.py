"""A self-test names each known failure of NVIDIA hosts, here on the stand-in host."""

import re
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from sqlalchemy import select

from bookables.models.plans import Plan
from bookables.services.resources.self_test_failures import KNOWN
from tests.release.test_agent_and_helper import build_helper
from tests.support.release import unpack_release
from tests.support.self_tests import results, run
from tests.support.sites import campus
from tests.support.standin.cards import A100, H200, L40S, T4, Card
from tests.support.standin.host import StandInHost
from tests.support.standin.tiny_guest import StandInGuests


@pytest.fixture
def node(site, monkeypatch):
    """Makes a stand-in host with this card the site's node, and returns it."""
    with ExitStack() as cleanup:

        def make(card, *profiles, guests=True, **choice):
            rig = cleanup.enter_context(closing(StandInHost(card)))
            rig.guests = StandInGuests(rig, monkeypatch) if guests else None
            cards = {"cards": [{"card": card.address, **choice}]} if choice else {}
            site.apply(campus(nodes=[rig.node(*profiles, **cards)], desktops=[]))
            return rig

        yield make


def modes(card):
    return card.mig, card.sriov, card.mixed, card.scheduler, card.drivers.copy()


def assert_cleared(site, rig, card):
    assert (card.vgpus, card.instances, site.rows(select(Plan))) == ({}, {}, [])
    assert [d.name() for d in rig.libvirt.listAllDomains() if "selftest" in d.name()] == []


@pytest.mark.parametrize(
    ("card", "choice", "tested"),
    [
        (Card(T4), {"scheduler": "equal_share"}, [("T4-4Q", None), ("T4-whole", None)]),
        (Card(L40S, audio=True), {}, [("L40S-4Q", None), ("L40S-whole", None)]),
        (Card(L40S), {"mode": "memory_slicing"}, [("L40S-4Q", 44), ("L40S-24Q", 24)]),
        (Card(A100, mig_pending=True), {}, [("A100-1-5C", 6), ("A100-PCIE-40GB-whole", None)]),
        (Card(H200, vgpu_driver=False), {}, [("H200-whole", None)]),
    ],
    ids=["mdev", "sriov", "mixed sizes", "MIG", "ordinary driver"],
)
def test_a_sound_card_passes_and_is_left_as_it_was(site, node, card, choice, tested):
    rig = node(card, *(profile for profile, _ in tested), **choice)
    before = modes(card)

    test = run(site)

    assert results(test, "profile", "slot", "reason") == [(*each, None) for each in tested]
    assert (test["outcome"], modes(card)) == ("passed", before)
    assert_cleared(site, rig, card)


def answer(word, *answers):
    return lambda rig, card: rig.host_os.answers[word].extend(answers)


def change(part, **values):
    return lambda rig, card: vars(card if part == "card" else getattr(rig, part)).update(values)


def monitor(rig, card):
    rig.host_os.add_monitor()


def pending_mig(rig, card):
    card.mig_pending = False
    rig.reboot()
    card.client = True


def refused_writes(rig, card):
    rig.host_os.failing_writes["current_vgpu_type"] = 99


def no_driver(rig, card):
    card.drivers[card.address] = None
    nvml = rig.host_os.nvml()

    def not_found(_uuid):
        raise nvml.NVMLError("Not Found")

    nvml.nvmlDeviceGetHandleByUUID = not_found


def broken_helper(rig, card):
    rig.program.write_text("#!/bin/sh\necho 'sudo: a password is required' >&2; exit 1\n")


def old_helper(rig, card):
    rig.install_released_helper(build_helper(unpack_release(rig.program.with_name("release"))))


STARTING = [(0, "GPU is not initialized yet")] * 9
FULL = (255, "Unable to create a GPU instance: Insufficient Resources")
FAULTS = [
    ("Held by a monitor", "L40S-4Q", monitor),
    ("Held by a monitor", "L40S-whole", monitor),
    ("Held by a monitor", "H200-whole", monitor),
    ("Held by nvidia-drm", "H200-whole", change("card", drm_modeset=True)),
    ("MIG change pending", "A100-1-5C", pending_mig),
    ("No virtual functions", "L40S-4Q", answer("-e", (0, "Enabling VFs"))),
    ("Virtual functions not bound", "L40S-4Q", change("card", bind_seconds=10**6)),
    ("vGPU manager not ready", "L40S-4Q", answer("sriov-manage", *STARTING)),
    ("No IOMMU", "L40S-whole", change("host_os", iommu=False)),
    ("Write refused", "L40S-4Q", refused_writes),
    ("Wrong placement", "L40S-24Q", change("card", move_vgpu=lambda *_: None)),
    ("No room", "A100-1-5C", answer("-cgi", FULL)),
    ("Change not applied", "A100-1-5C", answer("-cgi", (0, "All done."))),
    ("Driver not bound", "L40S-4Q", no_driver),
    ("Unreadable output", "A100-1-5C", answer("-lgi", *[(0, "plenty")] * 99)),
    ("Helper not answering", "L40S-4Q", broken_helper),
    ("Old helper", "L40S-4Q", old_helper),
    ("Guest did not boot", "L40S-4Q", change("guests", boots=False)),
    ("Not seen in the guest", "L40S-4Q", change("guests", sees_devices=False)),
    ("Guest did not stop", "L40S-4Q", change("guests", shuts_down=False)),
]


@pytest.mark.parametrize(
    ("name", "profile", "fault"), FAULTS, ids=[f"{name}, {profile}" for name, profile, _ in FAULTS]
)
def test_each_known_failure_is_reported_by_name(site, node, name, profile, fault):
    card = {
        "L40S": Card(L40S),
        "A100": Card(A100, mig_pending=True),
        "H200": Card(H200, vgpu_driver=False),
    }[profile[:4]]
    rig = node(card, profile, **({"mode": "memory_slicing"} if profile == "L40S-24Q" else {}))
    fault(rig, card)
    before = modes(card)

    test = run(site, step=120)

    assert [row["failure"] for row in test["results"] if row["failure"]] == [name], test
    assert (test["outcome"], modes(card)) == ("failed", before)
    assert_cleared(site, rig, card)


@pytest.mark.parametrize("how", ["stuck", "lingering"])
def test_a_vgpu_that_is_not_released_is_named_and_later_removed(site, node, how):
    card = Card(L40S)
    card.sriov = True
    rig = node(card, "L40S-4Q", "L40S-24Q")
    getattr(rig.host_os, how).add(card.functions[0])

    assert results(run(site), "outcome", "stage", "failure") == [
        ("failed", "remove", "Device not released"),
        ("skipped", None, None),
    ]

    getattr(rig.host_os, how).clear()
    site.advance(120)
    site.work()
    assert_cleared(site, rig, card)


def test_settings_that_do_not_come_back_fail_the_card(site, node):
    card = Card(L40S)
    rig = node(card, "L40S-4Q")
    rig.host_os.answers["-d"] = [(0, "Disabling VFs")] * 99

    test = run(site)

    assert results(test, "profile", "failure") == [
        ("L40S-4Q", None),
        (None, "Settings not restored"),
    ]
    assert test["outcome"] == "failed"
    assert_cleared(site, rig, card)


def test_the_nodes_own_findings_come_with_the_results(site, node):
    node(Card(T4), "T4-4Q").host_os.iommu = False

    assert ("IOMMU", "It is off.") in [(f["subject"], f["text"]) for f in run(site)["findings"]]


def test_a_host_on_which_no_guest_can_run_does_not_pass(site, node):
    node(Card(L40S), "L40S-4Q", guests=False)

    test = run(site)

    assert results(test, "profile", "outcome") == [("L40S-4Q", "skipped"), (None, "failed")]


def test_the_manual_has_a_fix_for_each_named_failure():
    manual = (Path(__file__).parents[2] / "docs" / "selftest.md").read_text()
    section = manual.partition("## Failures")[2].partition("\n## ")[0]

    assert set(re.findall(r"(?m)^\| \*\*(.+?)\*\* \|", section)) == set(KNOWN)
