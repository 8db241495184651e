"""What every host offers, real or simulated."""

import socket
from collections.abc import Sequence
from typing import Protocol

from hypervisor.helper.wire import CardHealth, Finding
from hypervisor.images import Images
from hypervisor.model import DesktopSpec, Device, DomainInfo, Inventory


class Host(Protocol):
    """One connection to one host.

    Every change can be repeated: asking for what is already so succeeds. No method waits on a
    guest. Failures are `HostError`s. Threads may share a host, provided that no two work on the
    same domain or card.
    """

    @property
    def images(self) -> Images: ...

    def inventory(self) -> Inventory: ...

    def health(self) -> Sequence[CardHealth]:
        """Load and health of the cards that report any, which takes a helper."""

    def check(self) -> Sequence[Finding]:
        """What is right and wrong with the host. Changes nothing."""

    def create_device(self, device: Device) -> None:
        """Switches an empty card's mode if need be.

        Raises `CardFull` when the card has no room for the profile.
        """

    def remove_device(self, device: Device) -> None:
        """Returns only once the host no longer lists it. Raises `DeviceInUse`."""

    def missing_disks(self, uuid: str) -> Sequence[str]:
        """The disks of one of our domains, or images under them, that are not there."""

    def domain(self, uuid: str) -> DomainInfo:
        """An unknown domain is reported in the state MISSING."""

    def create_desktop(self, spec: DesktopSpec) -> None:
        """Makes the disks that it lacks and defines the domain, powered off. Raises `PoolFull`."""

    def resize_desktop(self, spec: DesktopSpec) -> None:
        """Sets the memory, vCPUs, data disk and login that the desktop has from its next start."""

    def delete_desktop(self, spec: DesktopSpec, *, keep_data: bool = False) -> None:
        """Removes what `create_desktop` made, and nothing else. Raises `DomainActive`."""

    def release_desktop(self, uuid: str, *, stale: bool = False) -> None:
        """Removes the definition and leaves the disks, for another host. Raises `DomainActive`.

        A stale definition is one that another host has already taken over.
        """

    def attach(self, uuid: str, devices: Sequence[Device]) -> None:
        """Makes `devices` our only devices in a powered-off domain's definition.

        Raises `DomainMissing`, or `DomainActive` if a change is needed and the domain is not off.
        """

    def detach(self, uuid: str) -> None:
        """Takes our devices out of the definition. A missing domain has none.

        Raises `DomainActive` if a change is needed and the domain is not off.
        """

    def start(self, uuid: str) -> None: ...

    def request_shutdown(self, uuid: str) -> None:
        """Asks the guest and returns at once. Does nothing to a domain that is off or missing."""

    def force_off(self, uuid: str) -> None: ...

    def open_console(self, uuid: str) -> socket.socket:
        """A stream that speaks VNC, with no password, to a running domain's display."""

    def open_guest_vnc(self, uuid: str, port: int) -> socket.socket:
        """A stream to the guest's own VNC server, at the address that libvirt leased to it."""

    def tell_guest(self, uuid: str, text: str) -> bool:
        """Shows the text to whoever is signed in. False if no guest agent took it."""

    def start_hook(self, uuid: str, seconds: int) -> int | None:
        """Starts the guest's shutdown hook and returns its process id, if it has hook and agent."""

    def hook_is_running(self, uuid: str, pid: int) -> bool: ...

    def close(self) -> None: ...
