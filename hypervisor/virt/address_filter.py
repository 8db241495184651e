"""Gives a desktop's interface the libvirt filter that keeps its guest to its own addresses."""

from pathlib import Path
from xml.etree.ElementTree import Element

import libvirt

from hypervisor.virt.connection import unless_missing
from hypervisor.virt.xmltree import add, attribute

NAME = "bookables-desktop"
# This filter of `guest_isolation` includes the first.
ISOLATING_NAME = "bookables-isolated"
_SOURCE = Path(__file__).with_suffix(".xml")


def define(raw: libvirt.virConnect, name: str = NAME, source: Path = _SOURCE) -> None:
    """Defines the filter if the host lacks it. One that is there may have an admin's changes."""
    if unless_missing(lambda: raw.nwfilterLookupByName(name)) is None:
        raw.nwfilterDefineXML(source.read_text())


def obstacle(network: Element) -> str | None:
    """Says why a guest's address cannot be protected on this network, or returns None if it can."""
    if kind := unless_linux_bridge(network):
        return f"libvirt's filters do not work with {kind}."
    if dhcp_subnet(network) is None and attribute(network, "forward", "mode") != "bridge":
        return "libvirt gives out no IPv4 addresses there."
    return None


def unless_linux_bridge(network: Element) -> str | None:
    """Names what connects the network's guests, or returns None if it is a Linux bridge."""
    if network.find(".//virtualport[@type='openvswitch']") is not None:
        return "Open vSwitch"
    return "macvtap or SR-IOV" if network.find("bridge[@name]") is None else None


def dhcp_subnet(network: Element) -> Element | None:
    """Returns the `ip` element from which libvirt gives out IPv4 addresses. It allows only one."""
    return next((ip for ip in network.iterfind("ip[dhcp]") if "." in ip.get("address", "")), None)


def is_managed(interface: Element) -> bool:
    """Tells whether the site chooses the interface's filter. It keeps one that an admin has set."""
    return attribute(interface, "filterref", "filter") in ("", NAME, ISOLATING_NAME)


def fixed_address(interface: Element) -> str:
    return attribute(interface, "filterref/parameter[@name='IP']", "value")


def apply(interface: Element, address: str | None) -> None:
    """Keeps the guest to this address, or with None, to whichever a DHCP server gives it."""
    reference = add(interface, "filterref", filter=NAME)
    name, value = ("IP", address) if address else ("CTRL_IP_LEARNING", "dhcp")
    add(reference, "parameter", name=name, value=value)


def remove(interface: Element) -> None:
    for reference in interface.findall("filterref"):
        interface.remove(reference)


def caused(error: libvirt.libvirtError) -> bool:
    """Tells whether a domain failed to start because the host could not apply its filter."""
    from_filter = error.get_error_domain() in (libvirt.VIR_FROM_NWFILTER, libvirt.VIR_FROM_FIREWALL)
    # libvirt reports a program that it cannot run as a general error.
    return from_filter or any(program in str(error) for program in ("ebtables", "iptables"))
