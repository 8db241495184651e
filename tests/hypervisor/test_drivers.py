"""What every GPU mechanism promises. The VFIO lab runs the same contract on a real kernel."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from uuid import uuid4

import pytest

from hypervisor.connect import open_host
from hypervisor.errors import CardFull, DeviceInUse, HostError
from hypervisor.interface import Host
from hypervisor.model import SIMULATED_URI, DesktopSpec, Device, HostConfig
from tests.support.standin.cards import A100, L40S, T4, Card


@dataclass
class Rig:
    host: Host
    profile: str
    seats: int
    # A profile that cannot share the card with `profile`.
    rival: str
    new_domain: Callable[[], str]

    @property
    def card(self):
        return self.host.inventory().cards[0]

    @property
    def ids(self):
        return {device.id for device in self.card.devices}

    def make(self, profile=None):
        device = Device(str(uuid4()), self.card.uid, profile or self.profile)
        self.host.create_device(device)
        return device


def new_desktop(host):
    uuid = str(uuid4())
    host.create_desktop(DesktopSpec(uuid, f"test-{uuid[:8]}", "A desktop", 256, 1))
    return uuid


class Contract:
    def test_it_has_exactly_the_seats_that_it_reports(self, rig):
        assert {o.name: o.seats for o in rig.card.profiles}[rig.profile] == rig.seats
        first, *rest = (rig.make() for _ in range(rig.seats))
        with pytest.raises(CardFull):
            rig.make()

        rig.host.remove_device(first)
        late = rig.make()
        assert rig.ids == {device.id for device in [*rest, late]}

    def test_creating_and_removing_can_be_repeated(self, rig):
        device = rig.make()
        rig.host.create_device(device)
        with pytest.raises(HostError, match="another card or profile"):
            rig.host.create_device(replace(device, profile=rig.rival))
        assert [(d.id, d.profile) for d in rig.card.devices] == [(device.id, rig.profile)]

        rig.host.remove_device(device)
        rig.host.remove_device(device)
        assert rig.ids == set()

    def test_a_wrong_card_or_profile_makes_nothing(self, rig):
        with pytest.raises(HostError, match="has no profile H9-1Q"):
            rig.make("H9-1Q")
        with pytest.raises(HostError, match="has no card GPU-gone"):
            rig.host.create_device(Device(str(uuid4()), "GPU-gone", rig.profile))
        assert rig.ids == set()

    def test_a_running_domain_keeps_its_device(self, rig):
        host, device, domain, other = rig.host, rig.make(), rig.new_domain(), rig.new_domain()
        host.attach(domain, [device])
        host.attach(other, [device])
        host.start(domain)
        with pytest.raises(DeviceInUse):
            host.remove_device(device)
        with pytest.raises(HostError, match="in use"):
            host.start(other)
        assert rig.ids == set(host.domain(domain).device_ids) == {device.id}

        host.force_off(domain)
        host.detach(domain)
        host.remove_device(device)
        assert rig.ids == set(host.domain(domain).device_ids) == set()
        with pytest.raises(HostError, match="not found"):
            host.start(other)


# A stand-in's card or a simulated model, then the profile, its seats, and its rival.
MECHANISMS = {
    "simulated": ("NVIDIA A40", "A40-24Q", 2, "A40-4Q"),
    "simulated MIG": ("NVIDIA A100-PCIE-40GB", "A100-3-20C", 2, "A100-20C"),
    "simulated passthrough": ("NVIDIA A40", "A40-whole", 1, "A40-4Q"),
    "mdev": (Card(T4), "T4-8Q", 2, "T4-4Q"),
    "mdev on functions": (Card(L40S, vendor_vfio=False), "L40S-24Q", 2, "L40S-4Q"),
    "vendor VFIO": (Card(L40S), "L40S-24Q", 2, "L40S-4Q"),
    "MIG on mdev": (
        Card(A100, vendor_vfio=False, mig_pending=True),
        "A100-3-20C",
        2,
        "A100-PCIE-40GB-whole",
    ),
    "MIG on vendor VFIO": (Card(A100, mig_pending=True), "A100-3-20C", 2, "A100-PCIE-40GB-whole"),
    "passthrough": (Card(L40S, audio=True), "L40S-whole", 1, "L40S-4Q"),
}


class TestEveryMechanism(Contract):
    @pytest.fixture(params=MECHANISMS)
    def rig(self, request, stand_in, tmp_path):
        card, *profiles = MECHANISMS[request.param]
        if isinstance(card, Card):
            stand_in_host, host = stand_in(replace(card))
            yield Rig(host, *profiles, stand_in_host.define)
            return
        config = HostConfig("n", SIMULATED_URI, tmp_path, "s", lambda: datetime.now(UTC), (card,))
        with closing(open_host(config)) as host:
            yield Rig(host, *profiles, lambda: new_desktop(host))

    def test_the_card_changes_profile_only_when_empty(self, rig):
        uid = rig.card.uid
        for profile, refused in [(rig.profile, rig.rival), (rig.rival, rig.profile)] * 2:
            device = rig.make(profile)
            with pytest.raises(CardFull):
                rig.make(refused)
            assert (rig.card.uid, rig.ids) == (uid, {device.id})
            rig.host.remove_device(device)
