"""What every GPU mechanism offers."""

from collections.abc import Sequence
from typing import Protocol
from xml.etree.ElementTree import Element

from hypervisor.errors import HostError
from hypervisor.model import CardInfo, Device


class GpuDriver(Protocol):
    def cards(self) -> Sequence[CardInfo]:
        """The host's cards that use this mechanism."""

    def has_card(self, card_uid: str) -> bool: ...

    def create(self, device: Device) -> None:
        """Succeeds if the device is already there. Raises `CardFull`."""

    def remove(self, device: Device) -> None:
        """Succeeds if the device is already gone. Raises `DeviceInUse`."""

    def guest_element(self, device: Device) -> Element:
        """The device as a domain's XML names it, with no alias or guest address."""

    def check_start(self, device_ids: Sequence[str]) -> None:
        """Raises if a domain with these devices must not start, and libvirt would not notice."""


def driver_of(drivers: Sequence[GpuDriver], card_uid: str) -> GpuDriver:
    for driver in drivers:
        if driver.has_card(card_uid):
            return driver
    raise HostError(f"The host has no card {card_uid}.")
