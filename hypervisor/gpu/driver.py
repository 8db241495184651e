"""The interface that every GPU driver implements."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol
from xml.etree.ElementTree import Element

from hypervisor.model import CardInfo, Device


@dataclass(frozen=True)
class GuestDevice:
    """The XML that attaches a device to a domain, still without an alias or a guest address."""

    id: str
    # There is one element for each of the device's PCI functions.
    elements: Sequence[Element]
    # True if the device has a display that the domain's console can show.
    has_display: bool = False


class GpuDriver(Protocol):
    """Lists one host's cards, and creates and removes the devices on them."""

    def cards(self) -> Sequence[CardInfo]: ...

    def create(self, device: Device) -> None:
        """Creates the device, unless it exists already. Raises `CardFull`."""

    def remove(self, device: Device) -> None:
        """Removes the device, unless it is gone already. Raises `DeviceInUse`."""

    def guest_devices(self, devices: Sequence[Device]) -> Sequence[GuestDevice]:
        """Returns each device's XML. Raises `HostError` if one domain cannot have them all."""

    def check_start(self, device_ids: Sequence[str]) -> None:
        """Raises `HostError` if a device is missing or in use, where libvirt would not notice."""
