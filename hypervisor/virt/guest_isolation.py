"""Keeps a desktop's guest from the other guests on its network, in two ways.

An isolated port works on any Linux bridge, but only against other isolated ports, and a router
leads round it. A filter has neither gap, but must be told the subnet and its gateway, which only
libvirt's own networks state.
"""

import re
from ipaddress import IPv4Address, IPv4Interface
from pathlib import Path
from xml.etree.ElementTree import Element

import libvirt

from hypervisor.virt import address_filter, desktop_xml
from hypervisor.virt.xmltree import add, attribute


def is_wanted(domain: Element) -> bool:
    mark = desktop_xml.owners_mark(domain)
    return mark is not None and mark.get("isolated") == "yes"


def isolate_port(interface: Element, isolated: bool) -> None:
    for port in interface.findall("port"):
        interface.remove(port)
    if isolated:
        add(interface, "port", isolated="yes")


def has_isolated_port(interface: Element) -> bool:
    return attribute(interface, "port", "isolated") == "yes"


def port_caused(error: libvirt.libvirtError) -> bool:
    """Tells whether a domain failed to start because the host could not isolate its port."""
    # libvirt reports this as a general error, as it does when /sys is read-only in a container.
    return re.search(r"bridge \S+ port \S+ isolated", str(error)) is not None


def filter_parameters(network: Element) -> dict[str, str] | None:
    """Returns what the filter must know of a network, or None if libvirt does not run its DHCP."""
    ip, mac = address_filter.dhcp_subnet(network), attribute(network, "mac", "address")
    if ip is None or not mac:
        return None
    address = IPv4Address(ip.get("address"))
    mask = ip.get("prefix") or ip.get("netmask") or _class_prefix(address)
    subnet = IPv4Interface(f"{address}/{mask}").network
    return {
        "GATEWAY": str(address),
        "GATEWAY_MAC": mac,
        "SUBNET": str(subnet.network_address),
        "PREFIX": str(subnet.prefixlen),
    }


def extend_filter(raw: libvirt.virConnect, interface: Element, network: Element) -> None:
    """Makes the interface's address filter isolate it too, if that works on this network."""
    if parameters := filter_parameters(network):
        name = address_filter.ISOLATING_NAME
        address_filter.define(raw, name, Path(__file__).with_suffix(".xml"))
        (reference,) = interface.findall("filterref")
        reference.set("filter", name)
        for key, value in parameters.items():
            add(reference, "parameter", name=key, value=value)


def has_filter(interface: Element) -> bool:
    return attribute(interface, "filterref", "filter") == address_filter.ISOLATING_NAME


def _class_prefix(address: IPv4Address) -> int:
    """Returns the prefix that libvirt assumes for an address that has no mask."""
    first = address.packed[0]
    return 8 if first < 128 else 16 if first < 192 else 24
