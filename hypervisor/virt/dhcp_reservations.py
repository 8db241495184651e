"""Reserves addresses for desktops in libvirt's own DHCP server.

A lease alone would not do, because the server hands it over to any guest that sends its holder's
client id. Reservations are made only in the running network, never in its stored definition.
"""

import random
from collections.abc import Iterator
from ipaddress import IPv4Address
from itertools import chain, islice
from xml.etree.ElementTree import Element

import libvirt

from hypervisor.virt.xmltree import parse, serialize

# libvirt refuses an address that another desktop has reserved meanwhile, so a few are tried.
_ATTEMPTS = 5


def reserve(network: libvirt.virNetwork, mac: str, former: str) -> str | None:
    """Returns the address that is now reserved for the MAC address, or None if there is none free.

    The guest keeps its lease, or else its `former` address, if it can.
    """
    xml = parse(network.XMLDesc())
    if address := _reserved(xml, mac):
        return address
    if xml.find("ip/dhcp/range") is None:
        return None
    leases = {lease["ipaddr"]: lease["mac"] for lease in network.DHCPLeases()}
    taken = {host.get("ip") for host in xml.iterfind("ip/dhcp/host")}
    taken |= {ip.get("address") for ip in xml.iterfind("ip")}
    taken |= {address for address, holder in leases.items() if holder != mac}
    preferred = [*(address for address, holder in leases.items() if holder == mac), former]
    free = (address for address in _in_ranges(xml, preferred) if address not in taken)
    for address in islice(free, _ATTEMPTS):
        try:
            _update(network, libvirt.VIR_NETWORK_UPDATE_COMMAND_ADD_LAST, mac, address)
        except libvirt.libvirtError:
            continue
        return address
    return None


def release(network: libvirt.virNetwork, mac: str) -> None:
    """Gives up the reservation, unless an admin has made it in the stored definition."""
    stored = parse(network.XMLDesc(libvirt.VIR_NETWORK_XML_INACTIVE))
    address = _reserved(parse(network.XMLDesc()), mac)
    if address and not (network.isPersistent() and _reserved(stored, mac)):
        _update(network, libvirt.VIR_NETWORK_UPDATE_COMMAND_DELETE, mac, address)


def _reserved(network: Element, mac: str) -> str | None:
    hosts = network.iterfind("ip/dhcp/host")
    return next((host.get("ip") for host in hosts if host.get("mac", "").lower() == mac), None)


def _in_ranges(network: Element, preferred: list[str]) -> Iterator[str]:
    """Yields the IPv4 addresses that the server may give out, with the preferred ones first."""
    ranges = [
        range(int(IPv4Address(each.get("start"))), int(IPv4Address(each.get("end"))) + 1)
        for each in network.iterfind("ip/dhcp/range")
        if "." in each.get("start", "")
    ]
    for address in preferred:
        if "." in address and any(int(IPv4Address(address)) in each for each in ranges):
            yield address
    numbers = list(chain(*ranges))
    # Desktops that start together would otherwise all try the same address.
    random.shuffle(numbers)
    yield from (str(IPv4Address(number)) for number in numbers)


def _update(network: libvirt.virNetwork, command: int, mac: str, address: str) -> None:
    network.update(
        command,
        libvirt.VIR_NETWORK_SECTION_IP_DHCP_HOST,
        -1,
        serialize(Element("host", mac=mac, ip=address)),
        libvirt.VIR_NETWORK_UPDATE_AFFECT_LIVE,
    )
