"""The interface that every host implements, whether it is real or simulated."""

import socket
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from hypervisor.helper.guest_address import Endpoint
from hypervisor.helper.protocol import CardHealth, CardSettings, Finding
from hypervisor.images import Images
from hypervisor.model import DesktopSpec, Device, DomainInfo, Inventory
from hypervisor.needs import HostNeeds


class Host(Protocol):
    """One connection to one host.

    Every change is safe to repeat: asking for a state that already holds succeeds. No method waits
    for a guest to boot or shut down. Every failure is a `HostError`. Threads may share a host,
    provided that no two work on the same domain or card.

    "Our" domains and devices are those that Bookables defined or attached.
    """

    @property
    def images(self) -> Images: ...

    def inventory(self) -> Inventory:
        """Returns the host's memory, its cards with their devices, and all of its domains."""

    def health(self) -> Sequence[CardHealth]:
        """Returns the load and health of the NVIDIA cards. It is empty without a host helper."""

    def check(self, needs: HostNeeds | None = None) -> Sequence[Finding]:
        """Checks the host's setup for `bookables doctor`, without changing anything."""

    def bundle(self) -> dict[str, Any]:
        """Returns what the host's tools and sysfs say. It is empty without a host helper."""

    def card_settings(self, uid: str) -> CardSettings | None:
        """Returns the card's modes, or None if it has none that creating a device could change."""

    def restore_card_settings(self, uid: str, settings: CardSettings) -> None:
        """Puts an empty card back into the modes that `card_settings` returned."""

    def avoid_function(self, device_id: str) -> None:
        """Creates no later device on this device's virtual function, if it has one."""

    def create_device(self, device: Device) -> None:
        """Creates a device on a card, first switching the card's mode if it is empty and needs it.

        Raises `CardFull` when the card has no room for the profile.
        """

    def remove_device(self, device: Device) -> None:
        """Removes a device, and waits until the host no longer lists it. Raises `DeviceInUse`."""

    def missing_disks(self, uuid: str) -> Sequence[str]:
        """Returns the paths of one of our domains' disks and backing images that do not exist."""

    def domain(self, uuid: str) -> DomainInfo:
        """Describes a domain. One that the host does not have is reported in the state MISSING."""

    def create_desktop(self, spec: DesktopSpec) -> None:
        """Creates the desktop's missing disks, and defines its domain. Raises `PoolFull`.

        A domain that was defined with another system disk is replaced. Raises `DomainActive`.
        """

    def resize_desktop(self, spec: DesktopSpec) -> None:
        """Updates the desktop for its next start. Disks grow, and discs change, at once."""

    def backing_path(self, spec: DesktopSpec) -> str | None:
        """Returns the path on this host of the image on which the system disk must rest, if any."""

    def save_tpm(self, uuid: str) -> None:
        """Saves the state of a powered-off domain's TPM, if it has one, beside its system disk."""

    def delete_desktop(self, spec: DesktopSpec, *, keep_data: bool = False) -> None:
        """Removes the domain and every volume of the desktop. Raises `DomainActive`.

        With `keep_data`, the only disk that is removed is the system disk that `spec` names.
        """

    def release_desktop(self, uuid: str, *, stale: bool = False) -> None:
        """Undefines a domain but keeps its disks, so that another host can take it over.

        Pass `stale` if another host has taken it over already, so that this host's outdated TPM
        state is not saved. Raises `DomainActive`.
        """

    def attach(self, uuid: str, devices: Sequence[Device]) -> None:
        """Replaces our devices in a powered-off domain's definition with `devices`.

        Raises `DomainMissing`, or `DomainActive` if a change is needed and the domain is not off.
        """

    def detach(self, uuid: str) -> None:
        """Removes our devices from a domain's definition. Does nothing if the domain is missing.

        Raises `DomainActive` if a change is needed and the domain is not off.
        """

    def start(self, uuid: str) -> None:
        """Starts or resumes a domain. One of our own desktops first gets its address filter."""

    def request_shutdown(self, uuid: str) -> None:
        """Asks the guest to shut down, without waiting. Ignores a domain that is off or missing."""

    def force_off(self, uuid: str) -> None: ...

    def open_console(self, uuid: str) -> socket.socket:
        """Opens a VNC stream, which needs no password, to a running domain's display."""

    def open_guest_vnc(self, uuid: str, port: int) -> socket.socket:
        """Opens a stream to the guest's own VNC server, at the address that libvirt knows."""

    def guest_endpoint(self, uuid: str, port: int) -> Endpoint:
        """Returns the address and port at which the host itself reaches a port of the guest.

        Raises `GuestUnreachable` if libvirt knows no address for it.
        """

    def show_message(self, uuid: str, text: str) -> bool:
        """Shows the text to the guest's users. Returns False if no guest agent accepted it."""

    def start_hook(self, uuid: str, seconds: int) -> int | None:
        """Starts the guest's shutdown hook. Returns its process id, or None if it did not start."""

    def hook_is_running(self, uuid: str, pid: int) -> bool: ...

    def devices_in_guest(self, uuid: str) -> Mapping[str, str]:
        """Maps each of our devices that a running Linux guest lists to its PCI ids there.

        Raises `GuestUnreachable` if the guest's agent does not answer.
        """

    def close(self) -> None: ...
