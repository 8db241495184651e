"""Decides at which address a guest is reached. A host's helper and a site on the host both ask it.

Only what libvirt knows counts, because a guest can claim any address through its agent or by ARP.
The errors' texts are shown to the desktop's user.
"""

from __future__ import annotations

import ipaddress
import re
import socket
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from hypervisor.helper.host_os import HostOS
from hypervisor.helper.protocol import HelperError, UnexpectedOutput

CONNECT_SECONDS = 5
NO_ADDRESS = "The desktop has no network address yet."
ADDRESS_TAKEN = "Another computer is using the desktop's network address. Tell an admin."
# libvirt lists here the leases that its filters saw a DHCP server give. It has no call for them.
SNOOPED_LEASES = Path("/run/libvirt/network/nwfilter.leases")
_NEIGHBOURS = Path("/proc/net/arp")


class Endpoint(NamedTuple):
    address: str
    port: int
    # The MAC address of the guest's interface. It is None for a port that QEMU forwards.
    mac: str | None = None


def choose(
    domain: ElementTree.Element,
    port: int,
    leases: Callable[[], Collection[tuple[str, str]]],
    running: Callable[[], Collection[str]],
) -> Endpoint:
    """Returns where the port of the domain's guest is. `domain` is its live XML.

    `leases` returns the MAC and IP address of each lease from libvirt's own DHCP server, and
    `running` the UUIDs of the host's running domains.
    """
    if domain.get("id") is None:
        raise HelperError(NO_ADDRESS)
    for interface in domain.iterfind("devices/interface"):
        mac = _values(interface, "mac", "address")[0]
        known = _values(interface, "filterref/parameter[@name='IP']")
        if not known and "dhcp" in _values(interface, "filterref/*[@name='CTRL_IP_LEARNING']"):
            known = _snooped(domain.findtext("uuid", ""), mac, running)
        elif not known:
            leased = (address for holder, address in leases() if holder == mac)
            known = sorted(leased, key=lambda address: ":" in address)
        for address in filter(_can_be_a_guests, known):
            return Endpoint(address, port, mac)
    raise HelperError(NO_ADDRESS)


def connect(endpoint: Endpoint) -> socket.socket:
    """Returns a blocking socket to the guest. Raises `OSError` if nothing answers."""
    stream = socket.create_connection((endpoint.address, endpoint.port), CONNECT_SECONDS)
    try:
        require_guest_answered(endpoint)
    except HelperError:
        stream.close()
        raise
    stream.settimeout(None)
    return stream


def require_guest_answered(endpoint: Endpoint) -> None:
    """Raises if another computer took the connection that was just opened. Call it before sending.

    Computers that have no filter can still claim a guest's address. The host sees who answered only
    if it is on the guest's own network, with no router in between.
    """
    rows = (line.split() for line in _NEIGHBOURS.read_text().splitlines())
    answered = {row[3] for row in rows if row[0] == endpoint.address and row[2] != "0x0"}
    if endpoint.mac and answered and endpoint.mac not in answered:
        raise HelperError(ADDRESS_TAKEN)


def find(host: HostOS, uuid: str, port: int) -> Endpoint:
    """Does what `choose` does for the helper, which has only virsh to ask libvirt with."""

    def leases() -> Iterator[tuple[str, str]]:
        listing, mac = _virsh(host, "domifaddr", uuid, "--source", "lease"), ""
        # The further addresses of an interface have a dash in place of its MAC address.
        for holder, address in re.findall(r"(\S+)\s+ipv[46]\s+([0-9a-f.:]+)/\d+", listing):
            mac = mac if holder == "-" else holder
            yield mac, address

    return choose(
        live_xml(host, uuid),
        port,
        lambda: list(leases()),
        lambda: _virsh(host, "list", "--uuid").split(),
    )


def live_xml(host: HostOS, uuid: str) -> ElementTree.Element:
    text = _virsh(host, "dumpxml", uuid)
    try:
        return ElementTree.fromstring(text[max(text.find("<domain"), 0) :])
    except ElementTree.ParseError:
        raise UnexpectedOutput("`virsh dumpxml`", text) from None


def _virsh(host: HostOS, *arguments: str) -> str:
    status, text = host.run("virsh", "--readonly", "-c", "qemu:///system", *arguments)
    if status:
        raise HelperError(text.strip())
    return text


def _values(interface: ElementTree.Element, path: str, name: str = "value") -> list[str]:
    return [element.get(name, "") for element in interface.iterfind(path)]


def _snooped(uuid: str, mac: str, running: Callable[[], Collection[str]]) -> list[str]:
    """Returns the interface's latest lease from another DHCP server, if it has one."""
    try:
        text = SNOOPED_LEASES.read_text()
    except OSError as error:
        raise HelperError(f"Cannot read {SNOOPED_LEASES}: {error.strerror}.") from error
    # A later line replaces an earlier one for the same lease, and an end of 0 withdraws it.
    lines = re.findall(r"^(\d+) (\S{36})-(\S+) (\S+) ", text, re.MULTILINE)
    ends = {(domain, holder, address): int(end) for end, domain, holder, address in lines}
    current = sorted((k for k in ends if ends[k] > time.time()), key=ends.__getitem__, reverse=True)
    own = [address for domain, holder, address in current if (domain, holder) == (uuid, mac)]
    # A guest that sends another's client id may be given the same address by the server.
    rivals = {domain for domain, _, address in current if address in own[:1] and domain != uuid}
    if rivals and rivals.intersection(running()):
        raise HelperError(ADDRESS_TAKEN)
    return own[:1]


def _can_be_a_guests(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    special = address.is_loopback or address.is_link_local or address.is_unspecified
    return not (special or address.is_multicast or address.is_reserved or _is_this_host(text))


def _is_this_host(address: str) -> bool:
    """Asks the kernel whether the address is one of the host's own. No packet is sent."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.bind((address, 0))
        # A host that shares an address for failover can bind to any, but connect only from its own.
        probe.connect(probe.getsockname())
        return True
    return False
