"""Builds the `<hostdev>` elements of domain XML, and finds which domains have which devices."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import libvirt

from hypervisor.virt import domain_xml
from hypervisor.virt.connection import unless_missing
from hypervisor.virt.xmltree import add, parse

_ADDRESS_PARTS = ("domain", "bus", "slot", "function")


def mdev(uuid: str) -> Element:
    """Returns the element that attaches a mediated device."""
    hostdev = Element(
        "hostdev", mode="subsystem", type="mdev", managed="no", model="vfio-pci", display="off"
    )
    add(add(hostdev, "source"), "address", uuid=uuid)
    return hostdev


def pci(address: str) -> Element:
    """Returns the element that attaches a PCI function.

    It is never managed, because libvirt would then unbind a vGPU's function from its driver, which
    can hang the host.
    """
    hostdev = Element("hostdev", mode="subsystem", type="pci", managed="no")
    numbers = (f"0x{part}" for part in re.split(r"[:.]", address))
    add(add(hostdev, "source"), "address", **dict(zip(_ADDRESS_PARTS, numbers, strict=True)))
    return hostdev


def holders(raw: libvirt.virConnect) -> dict[str, str]:
    """Maps each mdev UUID and PCI address in use to the running domain that holds it."""
    running = _hostdev_sources(raw, libvirt.VIR_CONNECT_LIST_DOMAINS_ACTIVE)
    return {source: name for name, source, _ in running}


def addresses_in_foreign_hostdevs(raw: libvirt.virConnect) -> set[str]:
    """Returns the PCI addresses that someone else attached to a domain, even a stopped one.

    Such a domain may start at any time, so no vGPU of ours may be created at these addresses.
    """
    return {source for _, source, ours in _hostdev_sources(raw, 0) if ":" in source and not ours}


def _hostdev_sources(raw: libvirt.virConnect, flags: int) -> Iterator[tuple[str, str, bool]]:
    """Yields each hostdev's domain name, its UUID or PCI address, and whether we attached it."""
    for domain in raw.listAllDomains(flags):
        xml = unless_missing(domain.XMLDesc) or ""
        for hostdev in parse(xml).findall("devices/hostdev") if "<hostdev" in xml else ():
            address = hostdev.find("source/address")
            if address is None or hostdev.get("type") not in ("pci", "mdev"):
                continue
            numbers = (int(address.get(part, "0"), 0) for part in _ADDRESS_PARTS)
            source = address.get("uuid") or "{:04x}:{:02x}:{:02x}.{:x}".format(*numbers)
            yield domain.name(), source, domain_xml.is_ours(hostdev)
