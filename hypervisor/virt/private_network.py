"""The isolated libvirt network that a site creates for itself. Its guests reach only their host."""

import random
from xml.etree.ElementTree import Element

import libvirt

from hypervisor.virt.connection import unless_missing
from hypervisor.virt.xmltree import add, serialize

# This range is set aside for tests, so it hides no real network from the host.
_SUBNETS = [f"198.19.{number}" for number in range(256)]


def ensure(raw: libvirt.virConnect, name: str) -> None:
    """Creates the network if it is missing, as it is after a reboot. It is never stored."""
    if unless_missing(lambda: raw.networkLookupByName(name)):
        return
    in_use = "".join(unless_missing(other.XMLDesc) or "" for other in raw.listAllNetworks())
    subnet = random.choice([each for each in _SUBNETS if f"{each}." not in in_use] or _SUBNETS)
    xml = Element("network")
    add(xml, "name", name)
    # The spanning tree protocol would hold each new guest back for seconds.
    add(xml, "bridge", stp="off")
    # The host's resolver would be a way out.
    add(xml, "dns", enable="no")
    dhcp = add(add(xml, "ip", address=f"{subnet}.1", prefix="24"), "dhcp")
    add(dhcp, "range", start=f"{subnet}.2", end=f"{subnet}.254")
    raw.networkCreateXML(serialize(xml))


def remove(raw: libvirt.virConnect, name: str) -> None:
    if network := unless_missing(lambda: raw.networkLookupByName(name)):
        network.destroy()
