"""Binds a card's whole IOMMU group to vfio-pci for passthrough, and restores its drivers after.

The helper does all the binding, so libvirt never has to.
"""

from __future__ import annotations

from hypervisor.helper import pci
from hypervisor.helper.host_os import write_kernel_file
from hypervisor.helper.pci import PciFunction
from hypervisor.helper.protocol import HelperError
from hypervisor.helper.state import Claim

_DRIVERS = "/sys/bus/pci/drivers"


def bind_to_vfio(card: PciFunction) -> None:
    host = card.host
    if pci.VFIO not in host.entries(_DRIVERS):
        status, text = host.run("modprobe", pci.VFIO)
        if status:
            raise HelperError(f"Cannot load {pci.VFIO}: {text.strip()}")
    if card.driver == "nvidia":
        _lock_out_clients(card)
    for member in card.iommu_group():
        _bind(member, pci.VFIO)


def restore_drivers(card: PciFunction, claim: Claim) -> None:
    """Binds each of the card's functions to the driver that the claim recorded for it."""
    pci.require_not_open(card.host, card.path)
    # All functions leave vfio-pci first. While any is still bound to it, the kernel may refuse to
    # bind the others to their own drivers.
    members = [PciFunction(card.host, address) for address in claim.drivers]
    for member in members:
        if member.driver == pci.VFIO and claim.drivers[member.address] != pci.VFIO:
            _bind(member, None)
    for member in members:
        if member.driver is None:
            _bind(member, claim.drivers[member.address])


def _lock_out_clients(card: PciFunction) -> None:
    """Raises `HelperError` if a process uses the card, and takes NVIDIA's unbind lock if any.

    Unbinding NVIDIA's driver from a card that is in use would hang forever.
    """
    host = card.host
    lock = f"/proc/driver/nvidia/gpus/{card.address}/unbindLock"
    if host.read(lock) is None:
        # Only the vGPU driver has an unbind lock. With other drivers, look for an open device file.
        information = host.read(f"/proc/driver/nvidia/gpus/{card.address}/information") or ""
        minors = [line.split()[-1] for line in information.splitlines() if "Device Minor" in line]
        if process := host.process_using([f"/dev/nvidia{minor}" for minor in minors]):
            raise HelperError(f"The card at {card.address} is held by {process}.")
        return
    write_kernel_file(host, lock, "1")
    if host.read(lock) != "1":
        raise HelperError(
            f"Something holds the card at {card.address}, so its unbindLock was refused. "
            "Stop DCGM and other monitoring of the card."
        )


def _bind(function: PciFunction, driver: str | None) -> None:
    host, address = function.host, function.address
    if function.driver == driver:
        return
    if function.driver:
        write_kernel_file(host, f"{function.path}/driver/unbind", address)
    if driver:
        write_kernel_file(host, f"{function.path}/driver_override", driver)
        try:
            write_kernel_file(host, f"{_DRIVERS}/{driver}/bind", address)
        finally:
            write_kernel_file(host, f"{function.path}/driver_override", "")
    if function.driver != driver:
        raise HelperError(f"{address} is bound to {function.driver}, and not to {driver}.")
