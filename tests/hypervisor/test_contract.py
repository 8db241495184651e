"""What every host promises. Each test runs on the simulated host and on the local libvirt."""

import time
from contextlib import closing
from dataclasses import replace
from uuid import uuid4

import pytest

from hypervisor.connect import open_host
from hypervisor.errors import (
    CardFull,
    DeviceInUse,
    DomainActive,
    DomainMissing,
    HostError,
    HostUnreachable,
)
from hypervisor.model import DomainInfo, DomainState
from hypervisor.simulated.controls import FaultInjector


def devices_on(host):
    return host.inventory().cards[0].devices


def test_reports_the_card_and_its_seats(host):
    (card,) = host.inventory().cards
    seats = {offer.name: offer.seats for offer in card.profiles}

    assert (card.model, card.simulated, card.devices) == ("NVIDIA A40", True, ())
    assert (seats["A40-1Q"], seats["A40-4Q"], seats["A40-48Q"]) == (32, 12, 1)


def test_creating_and_removing_a_device_can_be_repeated(host, new_device):
    device = new_device()
    host.create_device(device)
    assert devices_on(host) == (device,)

    host.remove_device(device)
    host.remove_device(device)
    assert devices_on(host) == ()


def test_a_desktop_can_be_resized(host, new_desktop):
    spec = new_desktop()
    host.resize_desktop(replace(spec, memory_mib=384, vcpus=2))

    info = host.domain(spec.uuid)
    assert (info.memory_mib, info.vcpus) == (384, 2)


def test_a_full_card_refuses_until_a_seat_is_freed(host, new_device):
    first, second = new_device("A40-24Q"), new_device("A40-24Q")
    with pytest.raises(CardFull):
        new_device("A40-24Q")

    host.remove_device(first)
    third = new_device("A40-24Q")
    assert devices_on(host) == (second, third)


def test_a_card_carries_one_profile_at_a_time(host, new_device):
    small = new_device("A40-4Q")
    with pytest.raises(CardFull, match="carrying A40-4Q"):
        new_device("A40-8Q")

    host.remove_device(small)
    large = new_device("A40-8Q")
    assert devices_on(host) == (large,)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"profile": "T4-4Q"}, "has no profile T4-4Q"),
        ({"card_uid": "GPU-gone"}, "has no card GPU-gone"),
        ({"profile": "A40-8Q"}, "exists with another card or profile"),
    ],
)
def test_a_wrong_device_is_refused(host, new_device, change, message):
    device = new_device()

    with pytest.raises(HostError, match=message):
        host.create_device(replace(device, **change))
    assert devices_on(host) == (device,)


def test_another_connection_sees_the_same_state(host, config, new_desktop, new_device):
    desktop, device = new_desktop(), new_device()
    host.attach(desktop.uuid, [device])

    with closing(open_host(config)) as other:
        assert devices_on(other) == (device,)
        assert other.domain(desktop.uuid).device_ids == (device.id,)


def test_creating_and_deleting_a_desktop_can_be_repeated(host, new_desktop):
    desktop = new_desktop()
    host.create_desktop(desktop)
    expected = DomainInfo(desktop.uuid, desktop.domain_name, DomainState.STOPPED, 256, 1)
    assert host.domain(desktop.uuid) == expected
    assert expected in host.inventory().domains

    host.delete_desktop(desktop)
    host.delete_desktop(desktop)
    assert host.domain(desktop.uuid).state is DomainState.MISSING


def test_a_taken_domain_name_is_refused(host, new_desktop):
    twin = replace(new_desktop(), uuid=str(uuid4()))

    with pytest.raises(HostError, match=twin.domain_name):
        host.create_desktop(twin)
    assert host.domain(twin.uuid).state is DomainState.MISSING


def test_attach_replaces_our_devices(host, new_desktop, new_device):
    desktop = new_desktop()
    first, second, third = new_device(), new_device(), new_device()

    host.attach(desktop.uuid, [first])
    host.attach(desktop.uuid, [second, third])
    assert set(host.domain(desktop.uuid).device_ids) == {second.id, third.id}

    host.detach(desktop.uuid)
    host.detach(desktop.uuid)
    assert host.domain(desktop.uuid).device_ids == ()


def test_a_missing_domain_is_off_and_cannot_be_used(host, new_device):
    uuid = str(uuid4())

    host.request_shutdown(uuid)
    host.force_off(uuid)
    host.detach(uuid)

    assert host.domain(uuid).state is DomainState.MISSING
    with pytest.raises(DomainMissing):
        host.attach(uuid, [new_device()])
    with pytest.raises(DomainMissing):
        host.start(uuid)


def test_a_running_domain_keeps_its_device(host, new_desktop, new_device):
    desktop, rival, device = new_desktop(), new_desktop(), new_device()
    host.attach(desktop.uuid, [device])
    host.attach(rival.uuid, [device])
    host.start(desktop.uuid)

    host.start(desktop.uuid)
    host.attach(desktop.uuid, [device])
    with pytest.raises(DeviceInUse):
        host.remove_device(device)
    with pytest.raises(HostError, match="in use"):
        host.start(rival.uuid)
    with pytest.raises(DomainActive):
        host.detach(desktop.uuid)
    with pytest.raises(DomainActive):
        host.delete_desktop(desktop)
    assert host.domain(desktop.uuid).state is DomainState.RUNNING

    host.force_off(desktop.uuid)
    host.force_off(desktop.uuid)
    host.remove_device(device)
    assert devices_on(host) == ()


def test_a_domain_whose_device_is_gone_does_not_start(host, new_desktop, new_device):
    desktop, device = new_desktop(), new_device()
    host.attach(desktop.uuid, [device])
    host.remove_device(device)

    with pytest.raises(HostError, match="not found"):
        host.start(desktop.uuid)
    assert host.domain(desktop.uuid).state is DomainState.STOPPED


def test_the_guest_obeys_a_shutdown_request(host, new_desktop):
    desktop = new_desktop()
    host.start(desktop.uuid)
    assert host.domain(desktop.uuid).state is DomainState.RUNNING

    deadline = time.monotonic() + 120
    # The request is repeated, because a guest that is still booting ignores it.
    while not host.domain(desktop.uuid).state.is_off and time.monotonic() < deadline:
        host.request_shutdown(desktop.uuid)
        time.sleep(0.2)

    assert host.domain(desktop.uuid).state is DomainState.STOPPED


def test_a_stopped_domain_has_no_console(host, new_desktop):
    desktop = new_desktop()

    with pytest.raises(HostError, match=r"not running|no display"):
        host.open_console(desktop.uuid)


def test_a_card_fault_strikes_as_often_as_asked(host, config, new_device):
    FaultInjector(config).fail_create(host.inventory().cards[0].uid, times=1)

    with pytest.raises(HostError, match="failed to create"):
        new_device()
    device = new_device()
    assert devices_on(host) == (device,)


def test_an_unreachable_host_says_so(host, config):
    controls = FaultInjector(config)
    controls.set_unreachable(True)
    try:
        with pytest.raises(HostUnreachable):
            host.inventory()
        with pytest.raises(HostUnreachable):
            open_host(config)
    finally:
        controls.set_unreachable(False)
