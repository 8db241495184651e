"""Hands a card's whole IOMMU group to vfio-pci, and back. libvirt is left no binding to do."""

from __future__ import annotations

from hypervisor.helper import pci
from hypervisor.helper.machine import put
from hypervisor.helper.memory import Claim
from hypervisor.helper.pci import Function
from hypervisor.helper.wire import Failure

_DRIVERS = "/sys/bus/pci/drivers"


def take(card: Function) -> None:
    machine = card.machine
    if pci.VFIO not in machine.entries(_DRIVERS):
        status, text = machine.run("modprobe", pci.VFIO)
        if status:
            raise Failure(f"Cannot load {pci.VFIO}: {text.strip()}")
    if card.driver == "nvidia":
        _lock_out_clients(card)
    for member in card.group():
        _bind(member, pci.VFIO)


def give_back(card: Function, claim: Claim) -> None:
    pci.require_closed(card.machine, card.path)
    # While one function is on vfio-pci the kernel may refuse the others their own drivers.
    members = [Function(card.machine, address) for address in claim.drivers]
    for member in members:
        if member.driver == pci.VFIO and claim.drivers[member.address] != pci.VFIO:
            _bind(member, None)
    for member in members:
        if member.driver is None:
            _bind(member, claim.drivers[member.address])


def _lock_out_clients(card: Function) -> None:
    """Unbinding NVIDIA's driver from a card that has a client hangs for good."""
    machine = card.machine
    lock = f"/proc/driver/nvidia/gpus/{card.address}/unbindLock"
    if machine.read(lock) is None:
        # Only the vGPU driver has the lock.
        about = machine.read(f"/proc/driver/nvidia/gpus/{card.address}/information") or ""
        minors = [line.split()[-1] for line in about.splitlines() if "Device Minor" in line]
        if process := machine.opener([f"/dev/nvidia{minor}" for minor in minors]):
            raise Failure(f"The card at {card.address} is held by {process}.")
        return
    put(machine, lock, "1")
    if machine.read(lock) != "1":
        raise Failure(
            f"Something holds the card at {card.address}, so its unbindLock was refused. "
            "Stop DCGM and other monitoring of the card."
        )


def _bind(function: Function, driver: str | None) -> None:
    machine, address = function.machine, function.address
    if function.driver == driver:
        return
    if function.driver:
        put(machine, f"{function.path}/driver/unbind", address)
    if driver:
        put(machine, f"{function.path}/driver_override", driver)
        try:
            put(machine, f"{_DRIVERS}/{driver}/bind", address)
        finally:
            put(machine, f"{function.path}/driver_override", "")
    if function.driver != driver:
        raise Failure(f"{address} is bound to {function.driver}, and not to {driver}.")
