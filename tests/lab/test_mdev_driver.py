"""The mdev driver against a real kernel. What libvirt says is checked in the lab's sysfs."""

import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import pytest

from hypervisor.connect import open_host
from hypervisor.interface import Host
from hypervisor.model import CardInfo, Device, HostConfig
from scripts.vfio_lab.machine import Lab
from tests.hypervisor.test_drivers import Contract, Rig
from tests.lab.domains import define_bare


@pytest.fixture
def host(lab: Lab, tmp_path: Path) -> Iterator[Host]:
    config = HostConfig("lab", lab.uri, tmp_path, uuid4().hex[:8], lambda: datetime.now(UTC))
    with closing(open_host(config)) as host:
        before = card_of(host).devices
        yield host
        for device in set(card_of(host).devices) - set(before):
            host.remove_device(device)


def card_of(host: Host) -> CardInfo:
    (card,) = host.inventory().cards
    return card


def new_device(host: Host, profile: str = "mdpy-vga") -> Device:
    return Device(str(uuid4()), card_of(host).uid, profile)


def kernel_mdevs(lab: Lab) -> list[str]:
    return lab.run("ls /sys/bus/mdev/devices").split()


def test_discovers_the_card_and_its_profiles(host: Host) -> None:
    card = card_of(host)

    assert (card.address, card.mechanism, card.simulated) == ("0000:00:10.0", "mdev", False)
    assert {offer.name: offer.seats for offer in card.profiles} == {
        "mdpy-vga": 4,
        "mdpy-xga": 4,
        "mdpy-hd": 4,
    }


@pytest.mark.long
class TestWithoutHelper(Contract):
    @pytest.fixture
    def rig(self, host: Host, lab: Lab) -> Iterator[Rig]:
        yield (rig := Rig(host, "mdpy-vga", 4, "mdpy-hd", lambda: define_bare(lab)))
        assert set(kernel_mdevs(lab)) == rig.ids


def test_a_busy_card_does_not_guess_the_seats_of_other_profiles(host: Host) -> None:
    host.create_device(new_device(host))

    seats = {offer.name: offer.seats for offer in card_of(host).profiles}
    assert seats == {"mdpy-vga": 4, "mdpy-xga": None, "mdpy-hd": None}


def test_a_device_made_by_hand_is_reported(host: Host, lab: Lab) -> None:
    device = new_device(host, "mdpy-hd")
    types = f"/sys/class/mdev_bus/{card_of(host).address}/mdev_supported_types"

    lab.run(f"echo {device.id} >{types}/pci-hd/create")

    deadline = time.monotonic() + 15
    while not card_of(host).devices and time.monotonic() < deadline:
        time.sleep(0.2)
    assert card_of(host).devices == (device,)
