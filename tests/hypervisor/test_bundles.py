"""Bundles: what they leave out, and that the helper still reads each host in `bundles/`."""

import ctypes
import json
import re
from contextlib import closing
from pathlib import Path

import pynvml
import pytest

from bookables.services.hardware import catalog
from bookables.services.resources import bundles, self_tests
from hypervisor.helper.bundle import CACHE_FOLDER, VERBS
from hypervisor.helper.recording import RecordingOS
from hypervisor.helper.redaction import Redactor
from tests.hypervisor.test_nvidia import make
from tests.support.replay import ReplayedOS
from tests.support.self_tests import run
from tests.support.sites import campus
from tests.support.standin.cards import A100, L40S, T4, Card
from tests.support.standin.host import StandInHost

BUNDLES = sorted(Path(__file__).with_name("bundles").glob("*.json"))
UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def comparable(cards):
    """Some ids are computed from a device's address, and the bundle has replaced those too."""
    masked = json.loads(re.sub(UUID, "UUID", json.dumps(cards)))
    for card in masked:
        card.get("devices", []).sort(key=str)
    return {card["address"]: card for card in masked}


def assert_read_as_recorded(bundle):
    """Every card can be read, and one that could be read when it was recorded reads the same."""
    host = ReplayedOS(bundle["host"]["recording"])
    broken = bundle.get("broken_cards", [])
    for verb in VERBS:
        answer, recorded = host.answer(verb), bundle["host"]["answers"][verb]
        assert "error" not in answer, answer
        cards = comparable(answer["cards"])
        if verb == "survey":
            assert {
                at: card["problem"] for at, card in cards.items() if card["problem"]
            }.keys() == {*broken}, [card["problem"] for card in cards.values()]
        for address, card in comparable(recorded.get("cards", [])).items():
            assert card["problem"] or cards[address] == card


@pytest.mark.parametrize("file", BUNDLES, ids=lambda file: file.stem)
def test_the_helper_reads_each_reported_host(file):
    bundle = json.loads(file.read_text())

    assert_read_as_recorded(bundle)

    uncached = ReplayedOS(bundle["host"]["recording"])
    uncached.forget(CACHE_FOLDER)
    unread = {card["address"] for card in uncached.answer("survey")["cards"] if card["problem"]}
    assert unread <= set(bundle.get("broken_cards", []))


def test_a_replay_gives_the_answers_of_the_host_and_recording_changes_nothing(stand_in):
    cards = [Card(T4, 0x17), Card(L40S, 0x3B), Card(A100, 0x5E, mig_pending=True), Card(L40S, 0xAF)]
    rig, host = stand_in(*cards)
    wanted = [("T4-4Q",), ("L40S-4Q", 8), ("A100-1-5C", 6), ("L40S-whole",)]
    for card, profile in zip(cards, wanted, strict=True):
        make(host, card, *profile)
    rig.host_os.kernel_log = "[9.0] NVRM: Xid (PCI:0000:3b:00): 79, pid=1, name=game, fallen off"
    before = repr(cards), dict(rig.host_os._saved)

    bundle = host.bundle()

    replayed = ReplayedOS(bundle["recording"])
    assert {verb: replayed.answer(verb) for verb in VERBS} == bundle["answers"]
    surveyed, health = (replayed.answer(verb)["cards"] for verb in ("survey", "health"))
    assert [card["devices"][0]["slot"] for card in surveyed] == [None, 8, 6, None]
    assert [card["memory_used_mib"] for card in health] == [4096, 4096, 5120, None]
    assert [xid["code"] for xid in health[1]["xids"]] == [79]
    assert (repr(cards), rig.host_os._saved) == before


def test_the_bundle_of_a_card_that_cannot_be_read_is_a_failing_test(stand_in):
    rig, host = stand_in(Card(L40S))
    rig.host_os.answers["-v"] = [(0, "vGPU Type ID : 0x47e\nMax Instances : plenty")]
    bundle = {"host": host.bundle()}

    with pytest.raises(AssertionError, match="Max Instances : plenty"):
        assert_read_as_recorded(bundle)
    assert_read_as_recorded(bundle | {"broken_cards": ["0000:3b:00.0"]})


def test_a_host_that_cannot_be_surveyed_still_gives_a_bundle(stand_in):
    rig, host = stand_in(Card(L40S))
    rig.host_os.save("/run/bookables-helper/claims.json", "{")

    bundle = host.bundle()

    assert "claims.json" in bundle["answers"]["survey"]["text"]
    assert "nvidia-smi -i 0000:3b:00.0 -q" in bundle["recording"]["commands"]


def test_no_secret_of_the_host_or_the_site_is_in_the_file(site):
    card = Card(L40S)
    with closing(StandInHost(card)) as rig:
        site.apply(campus(nodes=[rig.node("L40S-4Q", name="physics-gpu")], desktops=[]))
        rig.host_os.save("/proc/sys/kernel/hostname", "turing.uni.test")
        rig.host_os.save("/proc/cmdline", "root=/dev/mapper/turing--vg ip=dhcp intel_iommu=on")
        rig.host_os.kernel_log = (
            "[1.0] systemd[1]: Mounted /srv/grades\n"
            "[2.0] NVRM: GPU Board Serial Number: 1324021\n"
            "[3.0] nvidia-gridd on turing.uni.test: asking 192.0.2.7 and 2001:db8::7\n"
            "[4.0] NVRM: Xid (PCI:0000:3b:00): 13, pid=7, name=thesis.py, Graphics Exception"
        )
        run(site)
        with site.host("physics-gpu") as host:
            device = make(host, card, "L40S-4Q")
        rig.host_os.answers["-v"] = [(0, "Serial Number : 1324021\nnonsense")]
        with site.app.app_context():
            node = catalog.find_node("physics-gpu")
            text = json.dumps(bundles.make(node, self_tests.latest(node)))

    secrets = [
        "physics-gpu",
        "turing",
        "uni.test",
        "grades",
        "1324021",
        "192.0.2.7",
        # The colons matter, because the bundle's random UUIDs can hold "db8" too.
        "2001:db8",
        "db8::",
        "thesis",
    ]
    secrets += [card.uuid[4:], device.id, site.host_config("physics-gpu").site_id]
    assert [secret for secret in secrets if secret in text] == []
    assert "intel_iommu=on" in text and "Graphics Exception" in text
    assert json.loads(text)["self_test"]["results"][0]["address"] == card.address


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("    Serial Number                         : 1652923000111\n", "1652923000111"),
        ("        Chassis Serial Number             : 1821124\n", "1821124"),
        ("    GPU PDI                               : 0x7a5e1c\n", "7a5e1c"),
        ("which says: 'Name : L40S\\nSerial Number : 1652\\nBrand : NVIDIA'", "1652"),
        ("  Process ID : 7\n    Type : C\n    Name : /opt/alice/train\n", "alice"),
        ("        VM Name                           : alice-desktop\n", "alice"),
        ("client_configuration_token=eyJhbGci", "eyJhbGci"),
        ("Cannot connect to qemu+ssh://alice@gpu1.uni.test/system?keyfile=/k", "uni.test"),
        ("alice@gpu1: Permission denied (publickey).", "alice"),
        ("ssh: connect to host gpu1.uni.test port 22: No route", "uni.test"),
        ("Could not open /home/alice/.ssh/id", "alice"),
        ("Device is in use by domain alices-vm.", "alice"),
        ("link 02:42:ac:11:00:02 is up", "ac:11"),
        ("The server at 198.51.100.4.", "198.51"),
    ],
)
def test_each_kind_of_secret_is_removed(text, secret):
    assert secret not in Redactor().redact(text)


def test_what_only_looks_like_a_secret_stays():
    text = (
        "GPU 00000000:3B:00.0, PCI:0000:3b:00, 10de:26b9 at 12:30:45, driver 580.178.04\n"
        "VBIOS Version : 95.02.66.00.02\nName : NVIDIA L40S-4Q\n"
        "--query-gpu=uuid,name,memory.total\n"
        "GPU  0 Profile ID 19 Placements: {0,1}:1\nId=nvidia-dcgm.service\n"
        "NVIDIA RTX PRO 6000 Blackwell Server Edition, /sys/bus/pci/drivers/nvidia"
    )

    assert Redactor(["nvidia"]).redact(text) == text


def test_pynvmls_own_structures_are_replayed(stand_in):
    rig, _ = stand_in(Card(T4))
    sample = pynvml.c_nvmlVgpuInstanceUtilizationSample_t(vgpuInstance=3)
    sample.smUtil.uiVal = 41
    process = pynvml.nvmlStructToFriendlyObject(pynvml.c_nvmlProcessInfo_t(pid=77))
    handle = ctypes.pointer(pynvml.struct_c_nvmlDevice_t())
    rig.host_os.nvml().nvmlAsk = lambda card=None: [sample, process] if card else handle
    recorder = RecordingOS(rig.host_os)
    recorder.nvml().nvmlAsk(recorder.nvml().nvmlAsk())

    nvml = ReplayedOS(json.loads(json.dumps(recorder.record))).nvml()

    sample, process = nvml.nvmlAsk(nvml.nvmlAsk())
    assert (sample.vgpuInstance, sample.smUtil.uiVal, process.pid) == (3, 41, 77)
