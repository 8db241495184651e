"""What every way of reaching a host's cards offers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol
from xml.etree.ElementTree import Element

from hypervisor.model import CardInfo, Device


@dataclass(frozen=True)
class GuestDevice:
    """A device as a domain's XML names it, with no alias or guest address."""

    id: str
    # One for each PCI function.
    elements: Sequence[Element]
    # Whether it can draw the domain's console.
    has_display: bool = False


class GpuDriver(Protocol):
    def cards(self) -> Sequence[CardInfo]: ...

    def create(self, device: Device) -> None:
        """Succeeds if the device is already there. Raises `CardFull`."""

    def remove(self, device: Device) -> None:
        """Succeeds if the device is already gone. Raises `DeviceInUse`."""

    def guest_devices(self, devices: Sequence[Device]) -> Sequence[GuestDevice]:
        """Raises if they cannot be in one domain."""

    def check_start(self, device_ids: Sequence[str]) -> None:
        """Raises if a domain with these devices must not start, and libvirt would not notice."""
