"""The boot unit's work, and the pausing of monitors such as DCGM, on the stand-in host."""

import pytest

from hypervisor.errors import HostError
from hypervisor.helper import verbs
from hypervisor.helper.protocol import HelperError
from tests.hypervisor.test_nvidia import make
from tests.support.standin.cards import A100, H200, L40S, T4, Card
from tests.support.standin.host_os import PAUSE_UNITS
from tests.support.standin.systemd import BOOT_UNIT

DCGM = "nvidia-dcgm.service"
FABRIC_MANAGER = "nvidia-fabricmanager.service"


def problems(host, subject):
    return [f"{f.text} {f.fix}" for f in host.check() if f.fix and f.subject == subject]


def stops(rig):
    return [command for command in rig.host_os.commands if command.startswith("systemctl stop")]


def test_a_monitored_host_starts_a_vgpu_after_a_reboot(stand_in):
    cards = [Card(L40S, bind_seconds=78), Card(L40S, 0x5E, bind_seconds=78), Card(T4, 0xAF)]
    rig, host = stand_in(*cards)
    rig.host_os.add_monitor(after=(BOOT_UNIT,))
    rig.host_os.systemd.add(BOOT_UNIT)
    before = rig.host_os.seconds

    rig.reboot()

    assert [card.sriov for card in cards] == [True, True, False]
    assert rig.host_os.seconds - before < 2 * 78, "the cards are waited for together"
    assert [card.mechanism for card in host.inventory().cards] == [*["vendor_vfio"] * 2, "mdev"]
    make(host, cards[0], "L40S-4Q", 8, "equal_share")
    assert cards[0].client
    assert stops(rig) == []


def test_a_card_that_forgets_mig_gets_it_back_at_boot(stand_in):
    card = Card(A100, mig_pending=True, forgets_mig=True)
    rig, host = stand_in(card)
    make(host, card, "A100-1-5C", 0)
    rig.host_os.add_monitor()
    rig.host_os.systemd.add(BOOT_UNIT)

    rig.reboot()

    assert (card.mig, card.sriov) == (True, True)
    make(host, card, "A100-1-5C", 0)


def test_preparing_leaves_busy_cards_alone_and_names_the_one_that_failed(stand_in):
    busy, whole, held, free = (Card(L40S, bus) for bus in (0x17, 0x3B, 0x5E, 0xAF))
    rig, host = stand_in(busy, whole, held, free)
    make(host, busy, "L40S-4Q")
    make(host, whole, "L40S-whole")
    held.client = True

    with pytest.raises(HelperError, match=r"0000:5e:00\.0.*unbindLock"):
        verbs.run(rig.host_os, "prepare", {})

    assert (len(busy.vgpus), whole.visible, held.sriov, free.sriov) == (1, False, False, True)


def test_preparing_changes_nothing_under_the_ordinary_driver(stand_in):
    rig, _ = stand_in(Card(H200, vgpu_driver=False))

    assert verbs.run(rig.host_os, "prepare", {}) == {"prepared": []}


def test_named_units_are_paused_for_each_change_of_mode_and_for_nothing_else(stand_in):
    card = Card(A100, mig_pending=True)
    rig, host = stand_in(card)
    rig.host_os.add_monitor(paused=True)
    rig.host_os.add_monitor("off.service", paused=True, state="inactive")
    units = rig.host_os.systemd.units

    for profile in ("A100-1-5C", "A100-PCIE-40GB-whole", "A100-3-20C"):
        device = make(host, card, profile)
        assert units[DCGM].state == "active"
        host.remove_device(device)
        assert card.client, "the monitor watches the card again"
    rig.host_os.commands.clear()
    make(host, card, "A100-1-5C")

    assert stops(rig) == []
    assert units["off.service"].state == "inactive"


def test_a_monitor_is_paused_for_passthrough_under_the_ordinary_driver(stand_in):
    card = Card(H200, vgpu_driver=False)
    rig, host = stand_in(card)
    rig.host_os.add_monitor()
    with pytest.raises(HostError, match=r"held by nv-hostengine.*pause-units"):
        make(host, card, "H200-whole")

    rig.host_os.save(PAUSE_UNITS, "# Monitors\r\n  nvidia-dcgm  # NVIDIA's\r\n\r\n--all\r\n")
    make(host, card, "H200-whole")

    assert rig.host_os.systemd.units[DCGM].state == "active"


def test_units_are_resumed_when_the_change_fails(stand_in):
    card = Card(L40S)
    rig, host = stand_in(card)
    rig.host_os.add_monitor(paused=True)
    rig.host_os.answers["sriov-manage"] = [(1, "Cannot allocate memory")]

    with pytest.raises(HostError, match="Cannot allocate memory"):
        make(host, card, "L40S-4Q")

    assert (len(stops(rig)), card.client) == (1, True)


def test_a_unit_that_was_left_stopped_is_resumed_by_the_next_call(stand_in):
    card = Card(L40S)
    rig, host = stand_in(card)
    rig.host_os.add_monitor(paused=True)
    rig.host_os.answers["start"] = [(1, "Failed to connect to bus")]

    make(host, card, "L40S-4Q")
    assert not card.client
    assert "has not been started again" in problems(host, DCGM)[0]
    host.inventory()
    assert card.client

    rig.host_os.systemd.set_state(DCGM, "inactive")
    host.inventory()
    assert not card.client, "an admin's own stop is respected"


def test_doctor_leads_from_a_monitored_host_to_one_that_works(stand_in):
    rig, host = stand_in(Card(L40S))
    assert problems(host, "boot unit") == []
    rig.host_os.add_monitor()
    assert "no vGPU can start after a reboot" in problems(host, "boot unit")[0]
    assert "pause-units" in problems(host, DCGM)[0]

    rig.host_os.systemd.add(BOOT_UNIT, state="failed")
    rig.host_os.save(PAUSE_UNITS, "nvidia-dcgm\nmisspelt\n--all\n")
    assert "journalctl" in problems(host, "boot unit")[0]
    assert [f"After={BOOT_UNIT}" in problem for problem in problems(host, DCGM)] == [True]
    assert len(problems(host, "misspelt.service")) == len(problems(host, "--all")) == 1

    rig.host_os.systemd.add(BOOT_UNIT)
    rig.host_os.add_monitor(after=(BOOT_UNIT,))
    assert problems(host, "boot unit") == problems(host, DCGM) == []


def test_doctor_asks_for_fabric_manager_only_on_an_nvswitch_host(stand_in):
    rig, host = stand_in(Card(A100))
    assert problems(host, "NVSwitch") == []

    rig.host_os.nvswitch = True
    assert "Fabric Manager is not running" in problems(host, "NVSwitch")[0]

    rig.host_os.systemd.add(FABRIC_MANAGER)
    assert problems(host, "NVSwitch") == []
