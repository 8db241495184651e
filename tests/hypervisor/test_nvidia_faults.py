"""The ways in which NVIDIA hosts are known to fail, on the stand-in host."""

from contextlib import closing
from uuid import uuid4

import pytest

from hypervisor.connect import open_host
from hypervisor.errors import CardFull, DeviceInUse, HostError
from hypervisor.gpu import hostdevs
from hypervisor.model import Device
from hypervisor.virt.xmltree import serialize
from tests.hypervisor.test_nvidia import make
from tests.support.standin.cards import A100, L40S, Card


def test_modes_are_rebuilt_after_a_reboot(stand_in):
    card = Card(L40S)
    rig, host = stand_in(card)
    make(host, card, "L40S-4Q", 8, "equal_share")

    rig.reboot()
    assert host.inventory().cards[0].devices == ()
    make(host, card, "L40S-4Q", 8, "equal_share")

    assert (card.sriov, card.mixed, card.scheduler, len(card.vgpus)) == (True, True, 2, 1)


@pytest.mark.parametrize("profile", ["L40S-4Q", "L40S-whole"])
def test_a_card_that_monitoring_holds_is_left_alone(stand_in, profile):
    card = Card(L40S, client=True)
    _, host = stand_in(card)

    with pytest.raises(HostError, match=r"unbindLock.*DCGM.*pause-units"):
        make(host, card, profile)
    assert card.visible

    card.client = False
    device = make(host, card, profile)
    assert host.inventory().cards[0].devices == (device,)


def test_a_vgpu_manager_that_is_still_starting_is_waited_for(stand_in):
    card = Card(L40S)
    rig, host = stand_in(card)
    rig.host_os.answers["sriov-manage"] = [(0, "GPU is not initialized yet")] * 2

    make(host, card, "L40S-4Q")

    assert len(card.vgpus) == 1


def test_someone_elses_vgpu_is_reported_and_never_removed(stand_in):
    card = Card(L40S)
    card.sriov = True
    card.add_vgpu(card.functions[0], L40S.types[2])
    rig, host = stand_in(card)
    rig.domain(rig.define("theirs", devices=serialize(hostdevs.pci(card.functions[0])))).create()

    (info,) = host.inventory().cards
    (foreign,) = info.devices
    assert (foreign.profile, info.holders, info.ages) == ("L40S-24Q", {foreign.id: "theirs"}, {})
    for profile in ("L40S-4Q", "L40S-whole"):
        with pytest.raises(CardFull, match="carrying L40S-24Q"):
            make(host, card, profile)
    rig.libvirt.lookupByName("theirs").destroy()
    host.remove_device(foreign)
    assert list(card.vgpus) == card.functions[:1]


def test_another_sites_device_is_not_ours_to_remove(stand_in):
    card = Card(L40S)
    rig, host = stand_in(card)
    device = make(host, card, "L40S-4Q")

    with closing(open_host(rig.config("site2"))) as other:
        assert other.inventory().cards[0].ages == {}
        with pytest.raises(HostError, match="another site"):
            other.remove_device(device)


def test_the_host_overrules_a_placement_that_looks_free(stand_in):
    card = Card(L40S)
    _, host = stand_in(card)
    make(host, card, "L40S-24Q", 0)
    card.room_for = lambda kind: 0

    with pytest.raises(CardFull, match="no L40S-4Q seat left"):
        make(host, card, "L40S-4Q", 24)


def test_a_pending_mig_mode_is_not_taken_for_done(stand_in):
    card = Card(A100, mig_pending=True)
    rig, host = stand_in(card)
    host.inventory()
    card.mig_pending, card.client = False, True
    rig.reboot()

    with pytest.raises(HostError, match="only pending"):
        make(host, card, "A100-1-5C", 0)

    assert (card.mig, card.instances) == (False, {})
    assert "A change of MIG mode is pending." in [f.text for f in host.check() if f.fix]


def test_a_mig_instance_is_rolled_back_when_its_vgpu_fails(stand_in):
    card = Card(A100, mig_pending=True)
    rig, host = stand_in(card)
    make(host, card, "A100-3-20C", 4)
    rig.host_os.failing_writes["current_vgpu_type"] = 2

    with pytest.raises(HostError, match="Input/output error"):
        make(host, card, "A100-1-5C", 0)
    rig.host_os.answers["-cgi"] = [(255, "Unable to create a GPU instance: Insufficient Resources")]
    with pytest.raises(CardFull):
        make(host, card, "A100-1-5C", 0)

    assert list(card.instances.values()) == [(9, 4)]


def test_someone_elses_mig_instance_is_neither_used_nor_erased(stand_in):
    card = Card(A100, mig_pending=True)
    card.sriov = True
    card.add_instance(19, 6)
    _, host = stand_in(card)

    for profile, slot in (("A100-3-20C", 4), ("A100-1-5C", 0), ("A100-PCIE-40GB-whole", None)):
        with pytest.raises(CardFull):
            make(host, card, profile, slot)

    assert (list(card.instances.values()), card.vgpus) == ([(19, 6)], {})
    assert [(d.profile, d.slot) for d in host.inventory().cards[0].devices] == [("A100-1-5C", 6)]


def test_a_lost_devices_removal_spares_the_one_that_took_its_place(stand_in):
    card = Card(A100, mig_pending=True)
    _, host = stand_in(card)
    lost = make(host, card, "A100-7-40C", 0)
    card.rebind(sriov=True)

    new = make(host, card, "A100-7-40C", 0)
    host.remove_device(lost)

    assert host.inventory().cards[0].devices == (new,)
    assert len(card.instances) == 1


@pytest.mark.parametrize("profile", ["L40S-4Q", "L40S-whole"])
def test_a_device_that_qemu_still_has_open_is_not_touched(stand_in, profile):
    card = Card(L40S)
    rig, host = stand_in(card)
    device = make(host, card, profile)
    rig.host_os.lingering = set(card.vgpus) or {card.address}

    with pytest.raises(DeviceInUse, match="qemu-system"):
        host.remove_device(device)

    rig.host_os.lingering.clear()
    host.remove_device(device)
    assert host.inventory().cards[0].devices == ()


def test_functions_are_taken_in_turn_and_not_those_that_others_name(stand_in):
    card = Card(L40S)
    card.sriov = True
    rig, host = stand_in(card)
    rig.define("stopped", devices=serialize(hostdevs.pci(card.functions[1])))
    used = []

    for _ in range(3):
        device = make(host, card, "L40S-4Q")
        used += card.vgpus
        host.remove_device(device)

    assert used == [card.functions[n] for n in (0, 2, 3)]


def test_a_failed_passthrough_gives_the_card_back(stand_in):
    card = Card(L40S, audio=True)
    rig, host = stand_in(card)
    rig.host_os.failing_writes["00.1/driver_override"] = 1

    with pytest.raises(HostError, match="refused"):
        make(host, card, "L40S-whole")

    assert list(card.drivers.values()) == ["nvidia", "snd_hda_intel"]


def test_output_that_makes_no_sense_leaves_that_card_unknown(stand_in):
    bad, good = Card(L40S), Card(L40S, 0xAF)
    rig, host = stand_in(bad, good)
    rig.host_os.answers["-v"] = [(0, "vGPU Type ID : 0x47e\nMax Instances : plenty")]

    first, second = host.inventory().cards

    assert (first.uid, second.problem) == (bad.uuid, None)
    assert "Max Instances : plenty" in first.problem
    rig.host_os.answers["-v"] = [(0, "plenty")]
    with pytest.raises(HostError, match="plenty"):
        host.create_device(Device(str(uuid4()), bad.uuid, "L40S-4Q"))
    assert host.inventory().cards[0].problem is None


def test_a_helper_that_says_nonsense_leaves_the_domains_readable(stand_in):
    rig, host = stand_in(Card(L40S))
    rig.define("kept")
    rig.program.write_text("#!/bin/sh\necho 'sudo: a password is required' >&2; exit 1\n")

    report = host.inventory()

    assert "a password is required" in report.problem
    assert "kept" in [domain.name for domain in report.domains]
