"""The mdev driver against a real kernel. What libvirt says is checked in the lab's sysfs."""

import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import pytest

from hypervisor.connect import open_host
from hypervisor.errors import CardFull, DeviceInUse, HostError
from hypervisor.interface import Host
from hypervisor.local import remove_site
from hypervisor.model import CardInfo, DesktopSpec, Device, DomainState, HostConfig
from scripts.vfio_lab.machine import Lab


@pytest.fixture
def host(lab: Lab, tmp_path: Path) -> Iterator[Host]:
    config = HostConfig("lab", lab.uri, tmp_path, uuid4().hex[:8], lambda: datetime.now(UTC))
    with closing(open_host(config)) as host:
        before = card_of(host).devices
        yield host
        remove_site(config)
        for device in set(card_of(host).devices) - set(before):
            host.remove_device(device)


def card_of(host: Host) -> CardInfo:
    (card,) = host.inventory().cards
    return card


def new_device(host: Host, profile: str = "mdpy-vga") -> Device:
    return Device(str(uuid4()), card_of(host).uid, profile)


def new_desktop(host: Host) -> DesktopSpec:
    uuid = str(uuid4())
    spec = DesktopSpec(uuid, f"lab-{uuid[:8]}", "Lab desktop", memory_mib=256, vcpus=1)
    host.create_desktop(spec)
    return spec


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


def test_a_device_is_created_held_by_a_domain_and_removed(host: Host, lab: Lab) -> None:
    device, desktop, rival = new_device(host), new_desktop(host), new_desktop(host)

    host.create_device(device)
    host.create_device(device)
    assert kernel_mdevs(lab) == [device.id]
    assert card_of(host).devices == (device,)

    host.attach(desktop.uuid, [device])
    host.start(desktop.uuid)
    assert host.domain(desktop.uuid).state is DomainState.RUNNING
    group = lab.run(f"basename $(readlink /sys/bus/mdev/devices/{device.id}/iommu_group)").strip()
    open_files = lab.run(f"ls -l /proc/$(cat /run/libvirt/qemu/{desktop.domain_name}.pid)/fd")
    assert f"/dev/vfio/{group}\n" in open_files

    with pytest.raises(DeviceInUse):
        host.remove_device(device)
    host.attach(rival.uuid, [device])
    with pytest.raises(HostError, match="in use"):
        host.start(rival.uuid)
    assert kernel_mdevs(lab) == [device.id]

    host.force_off(desktop.uuid)
    host.detach(desktop.uuid)
    assert "hostdev" not in lab.run(f"virsh dumpxml {desktop.uuid}")

    host.remove_device(device)
    host.remove_device(device)
    assert kernel_mdevs(lab) == []
    assert card_of(host).devices == ()


def test_a_full_card_refuses_until_a_seat_is_freed(host: Host, lab: Lab) -> None:
    *seated, late = (new_device(host) for _ in range(5))
    for device in seated:
        host.create_device(device)

    with pytest.raises(CardFull):
        host.create_device(late)
    seats = {offer.name: offer.seats for offer in card_of(host).profiles}
    assert seats == {"mdpy-vga": 4, "mdpy-xga": None, "mdpy-hd": None}

    host.remove_device(seated.pop())
    host.create_device(late)
    assert sorted(kernel_mdevs(lab)) == sorted(device.id for device in [*seated, late])


def test_a_device_made_by_hand_is_reported(host: Host, lab: Lab) -> None:
    device = new_device(host, "mdpy-hd")
    types = f"/sys/class/mdev_bus/{card_of(host).address}/mdev_supported_types"

    lab.run(f"echo {device.id} >{types}/pci-hd/create")

    deadline = time.monotonic() + 15
    while not card_of(host).devices and time.monotonic() < deadline:
        time.sleep(0.2)
    assert card_of(host).devices == (device,)


def test_an_unknown_profile_creates_nothing(host: Host, lab: Lab) -> None:
    with pytest.raises(HostError, match="has no profile A40-4Q"):
        host.create_device(new_device(host, "A40-4Q"))

    assert kernel_mdevs(lab) == []
