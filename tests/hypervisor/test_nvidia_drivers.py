"""What NVIDIA's drivers and tools really do, as seen on an H200 or read in their source."""

import os
import subprocess
import sys
from dataclasses import replace
from textwrap import dedent

import pytest

from hypervisor import helper_build
from hypervisor.errors import HostError
from hypervisor.exporter import parse_metrics
from hypervisor.helper import parsing
from hypervisor.helper.protocol import CardSettings
from tests.hypervisor.test_nvidia import make, offers
from tests.support.standin.cards import A100, H200, L40S, T4, Card, Type

L40S_WITH_12Q = replace(
    L40S, types=(*L40S.types, Type(1153, "NVIDIA L40S-12Q", 12, 4, (0, 12, 24, 36)))
)
SUCCESS = (0, "All done.")


def test_a_card_with_the_ordinary_driver_is_read_and_passed_through(stand_in):
    card = Card(H200, vgpu_driver=False)
    _, host = stand_in(card)

    (info,) = host.inventory().cards

    assert (info.problem, info.mechanism) == (None, "passthrough")
    assert [finding for finding in host.check() if finding.fix and "H200" in finding.subject] == []
    host.remove_device(make(host, card, "H200-whole"))
    assert card.visible


def test_a_card_with_mig_off_has_no_instances():
    assert parsing.instances("No MIG-enabled devices found.\n") == []


def test_the_cards_own_placements_are_used_while_mig_is_off(stand_in):
    card = Card(replace(A100, name="NVIDIA B200"))
    rig, host = stand_in(card)
    listing = "vGPU Type ID : 0x1\nName : NVIDIA B200-2-45C\nGPU Instance Profile ID : 14\n"
    rig.host_os.answers["-v"] = [(0, f"{listing}Max Instances : 3\nFB Memory : 46080 MiB")]

    assert offers(host)["B200-2-45C"].starts == (0, 2, 4)


@pytest.mark.parametrize("vendor_vfio", [True, False])
def test_mixed_sizes_lie_where_the_plan_put_them(stand_in, vendor_vfio):
    card = Card(L40S_WITH_12Q, vendor_vfio=vendor_vfio)
    _, host = stand_in(card)
    devices = {slot: make(host, card, "L40S-12Q", slot) for slot in (0, 24, 12)}

    host.remove_device(devices[24])
    make(host, card, "L40S-24Q", 24)

    assert sorted((v.placement, v.type.gib) for v in card.vgpus.values()) == [
        (0, 12),
        (12, 12),
        (24, 24),
    ]


def test_an_older_driver_is_told_the_place_for_when_the_guest_boots(stand_in):
    card = Card(L40S, driver_version="550.163.02")
    _, host = stand_in(card)

    make(host, card, "L40S-24Q", 24)

    assert [vgpu.params for vgpu in card.vgpus.values()] == ["vgpu-placement-id=24"]


def test_a_vgpu_that_the_driver_does_not_move_is_removed(stand_in):
    card = Card(L40S)
    _, host = stand_in(card)
    card.move_vgpu = lambda vgpu, text: None

    with pytest.raises(HostError, match="at slot 0, and not at slot 24"):
        make(host, card, "L40S-24Q", 24)

    assert card.vgpus == {}


@pytest.mark.parametrize("vendor_vfio", [True, False])
def test_virtual_functions_that_take_78_seconds_to_bind_are_waited_for(stand_in, vendor_vfio):
    card = Card(L40S, vendor_vfio=vendor_vfio, bind_seconds=78)
    _, host = stand_in(card)

    make(host, card, "L40S-4Q")

    assert len(card.vgpus) == 1


def test_virtual_functions_that_are_later_still_are_named_and_waited_for_again(stand_in):
    card = Card(L40S, bind_seconds=150)
    _, host = stand_in(card)

    with pytest.raises(HostError, match=r"virtual functions .* not bound"):
        make(host, card, "L40S-4Q")
    make(host, card, "L40S-4Q")

    assert len(card.vgpus) == 1


@pytest.mark.parametrize(
    ("word", "arguments", "message"),
    [
        ("set-scheduler-state", ("A100-20C", None, "equal_share"), "still has the best_effort"),
        ("-cgi", ("A100-1-5C", 0), "did not make the MIG instance"),
        ("-e", ("A100-20C",), "got no virtual functions"),
    ],
)
def test_a_tool_that_claims_success_is_not_believed(stand_in, word, arguments, message):
    card = Card(A100, mig_pending=word == "-cgi")
    rig, host = stand_in(card)
    rig.host_os.answers[word] = [SUCCESS]

    with pytest.raises(HostError, match=message):
        make(host, card, *arguments)

    assert card.vgpus == {}


def test_a_removal_that_only_claims_success_is_not_believed(stand_in):
    card = Card(A100, mig_pending=True)
    rig, host = stand_in(card)
    device = make(host, card, "A100-1-5C", 0)
    rig.host_os.answers["-dgi"] = [SUCCESS]

    with pytest.raises(HostError, match="still has MIG instance"):
        host.remove_device(device)
    host.remove_device(device)
    rig.host_os.answers["-d"] = [SUCCESS]
    with pytest.raises(HostError, match="still has its virtual functions"):
        make(host, card, "A100-PCIE-40GB-whole")


def test_a_card_that_nvidia_drm_holds_is_not_unbound(stand_in):
    card = Card(H200, vgpu_driver=False, drm_modeset=True)
    _, host = stand_in(card)

    with pytest.raises(HostError, match=r"nvidia-drm.*would hang.*modeset=0"):
        make(host, card, "H200-whole")

    assert card.visible
    (finding,) = [f for f in host.check() if "nvidia-drm" in f.text]
    assert "modeset=0" in finding.fix


def test_memory_that_the_driver_reserves_is_not_charted_as_used(stand_in):
    _, host = stand_in(Card(H200, vgpu_driver=False))

    assert host.health()[0].memory_used_mib == 0


def test_a_guests_memory_is_read_at_its_real_width(tmp_path):
    """The real pynvml calls a stand-in for NVIDIA's library, with the types of `nvml.h`."""
    source = """
        int nvmlInitWithFlags(unsigned flags) { return 0; }
        int nvmlVgpuInstanceGetFbUsage(unsigned vgpu, unsigned long long *bytes) {
            *bytes = 6000ULL << 20;
            return vgpu == 3251637554U ? 0 : 6;
        }
    """
    compiler = ["gcc", "-shared", "-x", "c", "-o", tmp_path / "libnvidia-ml.so.1", "-"]
    subprocess.run(compiler, input=source, text=True, check=True)
    (tmp_path / "helper").write_bytes(helper_build.build())
    program = """
        import sys
        sys.path.insert(0, "helper")
        from hypervisor.helper.host_os import RealHostOS
        nvml = RealHostOS().nvml()
        nvml.nvmlInit()
        print(nvml.nvmlVgpuInstanceGetFbUsage(3251637554) >> 20)
        try:
            nvml.nvmlVgpuInstanceGetFbUsage(1)
        except nvml.NVMLError as error:
            print(error)
    """

    printed = subprocess.check_output(
        [sys.executable, "-I", "-S", "-c", dedent(program)],
        cwd=tmp_path,
        env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)},
        text=True,
    )

    assert printed.splitlines() == ["6000", "Not Found"]


@pytest.mark.parametrize(
    ("log", "code"),
    [
        ("[1.0] NVRM: Xid (PCI:0000:3b:00 GPU-I:05): 94, pid=7, Contained: SM", 94),
        ("[1.0] NVRM: Xid (PCI:0000:3b:00 GPU-I:05 GPU-CI:00): 95, Uncontained", 95),
        ("[1.0] NVRM: GPU 0000:3B:00.0: GPU has fallen off the bus.", 79),
        (
            "[1.0] NVRM: The NVIDIA GPU 0000:3b:00.0\n"
            "      NVRM: (PCI ID: 10de:26b9) installed in this system has\n"
            "      NVRM: fallen off the bus and is not responding to commands.",
            79,
        ),
    ],
)
def test_every_form_of_a_fault_in_the_kernel_log_is_read(log, code):
    harmless = "[0.5] NVRM: The NVIDIA GPU 0000:af:00.0 (PCI ID: 10de:1eb8) is not supported.\n"

    found = parsing.xids(harmless + log)

    assert {address: [xid.code for xid in xids] for address, xids in found.items()} == {
        "0000:3b:00": [code]
    }
    assert found["0000:3b:00"][0].line.startswith("[1.0]")


@pytest.mark.parametrize(
    ("model", "percent"),
    [("NVIDIA A30", 25), ("NVIDIA RTX PRO 6000 Blackwell Server Edition", 25), ("NVIDIA H200", 14)],
)
def test_a_mig_instance_counts_as_its_share_of_that_models_slices(model, percent):
    labels = f'UUID="GPU-1",modelName="{model}",GPU_I_PROFILE="1g.6gb",GPU_I_ID="3"'

    (card,) = parse_metrics(f"DCGM_FI_PROF_GR_ENGINE_ACTIVE{{{labels}}} 1\n")

    assert card.utilisation_percent == percent


def test_older_profile_names_have_a_display_and_one_gpu_for_each_desktop(stand_in):
    card = Card(replace(T4, types=(Type(252, "GRID T4-1B4", 1, 16),)))
    _, host = stand_in(card)

    assert offers(host)["T4-1B4"].per_desktop == 1
    names = ("T4-2B4", "A100-1-5CME", "A40-4Q", "A40-whole")
    assert [parsing.has_graphics(name) for name in names] == [True, False, True, False]


@pytest.mark.parametrize(
    ("card", "profiles"),
    [
        (
            Card(L40S),
            [("L40S-4Q", 8, "equal_share"), ("L40S-whole",), ("L40S-4Q", None, "fixed_share")],
        ),
        (Card(A100, mig_pending=True), [("A100-1-5C", 0), ("A100-PCIE-40GB-whole",)]),
        (Card(T4), [("T4-4Q", None, "equal_share")]),
    ],
    ids=["L40S", "A100", "T4"],
)
def test_a_cards_settings_come_back_after_any_other_profile(stand_in, card, profiles):
    _, host = stand_in(card)

    def state():
        return card.mig, card.sriov, card.mixed, card.scheduler

    earlier = [(state(), host.card_settings(card.uuid))]
    for profile in profiles:
        host.remove_device(make(host, card, *profile))
        earlier.append((state(), host.card_settings(card.uuid)))

    for expected, settings in earlier + earlier[::-1]:
        host.restore_card_settings(card.uuid, settings)
        assert state() == expected


def test_the_settings_of_a_card_in_use_are_not_changed(stand_in):
    card = Card(L40S)
    _, host = stand_in(card)
    make(host, card, "L40S-4Q")

    with pytest.raises(HostError, match="carrying L40S-4Q"):
        host.restore_card_settings(card.uuid, CardSettings())
