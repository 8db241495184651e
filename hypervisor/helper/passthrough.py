"""Binds a card's whole IOMMU group to vfio-pci for passthrough, and restores its drivers after.

The helper does all the binding, so libvirt never has to.
"""

from __future__ import annotations

from hypervisor.helper import monitors, nvidia, pci
from hypervisor.helper.host_os import wait_until, write_kernel_file
from hypervisor.helper.pci import PciFunction
from hypervisor.helper.protocol import HelperError
from hypervisor.helper.state import Claim

DRM_PROBLEM = "nvidia-drm holds it in the kernel, so passing it through would hang the host."
DRM_FIX = (
    "Put `options nvidia-drm modeset=0` in /etc/modprobe.d/zz-bookables.conf, take any "
    "nvidia-drm.modeset=1 off the kernel's command line, rebuild the initramfs, and reboot."
)
_DRIVERS = "/sys/bus/pci/drivers"
_DRIVER_START_SECONDS = 30


def bind_to_vfio(card: PciFunction) -> None:
    host = card.host
    if pci.VFIO not in host.entries(_DRIVERS):
        status, text = host.run("modprobe", pci.VFIO)
        if status:
            raise HelperError(f"Cannot load {pci.VFIO}: {text.strip()}")
    _lock_out_clients(card)
    for member in card.iommu_group():
        _bind(member, pci.VFIO)


def restore_drivers(card: PciFunction, claim: Claim) -> None:
    """Binds each of the card's functions to the driver that the claim recorded for it."""
    pci.require_not_open(card.host, card.path)
    # A monitor sees only the cards that were there when it started, so it is restarted.
    with monitors.paused(card.host):
        _rebind(card, claim)
        if card.driver == "nvidia":
            # The driver sets the card up after it is bound. A card that never shows up has its
            # problem reported by the next survey.
            wait_until(
                card.host,
                lambda: card.address in nvidia.list_gpus(card.host)[0],
                _DRIVER_START_SECONDS,
            )


def _rebind(card: PciFunction, claim: Claim) -> None:
    # All functions leave vfio-pci first. While any is still bound to it, the kernel may refuse to
    # bind the others to their own drivers.
    members = [PciFunction(card.host, address) for address in claim.drivers]
    for member in members:
        if member.driver == pci.VFIO and claim.drivers[member.address] != pci.VFIO:
            _bind(member, None)
    for member in members:
        if member.driver is None:
            _bind(member, claim.drivers[member.address])


def is_held_by_drm(card: PciFunction) -> bool:
    """Tells whether `nvidia-drm` keeps the card open inside the kernel, where no process shows."""
    modeset = card.host.read("/sys/module/nvidia_drm/parameters/modeset") == "Y"
    return modeset and card.driver == "nvidia" and bool(card.host.entries(f"{card.path}/drm"))


def _lock_out_clients(card: PciFunction) -> None:
    """Raises `HelperError` if a process uses the card, and takes NVIDIA's unbind lock if any.

    Unbinding NVIDIA's driver from a card that is in use would hang forever.
    """
    host, folder = card.host, f"/proc/driver/nvidia/gpus/{card.address}"
    information = host.read(f"{folder}/information") or ""
    minors = [line.split()[-1] for line in information.splitlines() if "Device Minor" in line]
    files = [f"/dev/dri/{name}" for name in host.entries(f"{card.path}/drm")]
    # Only the vGPU driver has an unbind lock. With other drivers, look for an open device file.
    lock = f"{folder}/unbindLock"
    has_lock = host.read(lock) is not None
    files += [] if has_lock else [f"/dev/nvidia{minor}" for minor in minors]
    if process := host.process_using(files):
        raise HelperError(f"The card at {card.address} is held by {process}. {monitors.ADVICE}")
    if has_lock:
        write_kernel_file(host, lock, "1")
        if host.read(lock) != "1":
            raise HelperError(
                f"Something holds the card at {card.address}, so its unbindLock was refused. "
                f"{monitors.ADVICE}"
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
