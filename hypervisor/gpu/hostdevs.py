"""How a domain's XML names a host's device, and which domains name which."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import libvirt

from hypervisor.virt import domain_xml
from hypervisor.virt.connection import unless_missing
from hypervisor.virt.xmltree import add, parse

_PARTS = ("domain", "bus", "slot", "function")


def mdev(uuid: str) -> Element:
    hostdev = Element(
        "hostdev", mode="subsystem", type="mdev", managed="no", model="vfio-pci", display="off"
    )
    add(add(hostdev, "source"), "address", uuid=uuid)
    return hostdev


def pci(address: str) -> Element:
    """Never managed: libvirt would unbind a vGPU's function, which can hang the host."""
    hostdev = Element("hostdev", mode="subsystem", type="pci", managed="no")
    numbers = (f"0x{part}" for part in re.split(r"[:.]", address))
    add(add(hostdev, "source"), "address", **dict(zip(_PARTS, numbers, strict=True)))
    return hostdev


def holders(raw: libvirt.virConnect) -> dict[str, str]:
    """The running domain that holds each mdev UUID and PCI address."""
    running = _named(raw, libvirt.VIR_CONNECT_LIST_DOMAINS_ACTIVE)
    return {source: name for name, source, _ in running}


def named_by_others(raw: libvirt.virConnect) -> set[str]:
    """PCI addresses that someone else put in a domain, which may start at any time."""
    return {source for _, source, ours in _named(raw, 0) if ":" in source and not ours}


def _named(raw: libvirt.virConnect, flags: int) -> Iterator[tuple[str, str, bool]]:
    for domain in raw.listAllDomains(flags):
        xml = unless_missing(domain.XMLDesc) or ""
        for hostdev in parse(xml).findall("devices/hostdev") if "<hostdev" in xml else ():
            address = hostdev.find("source/address")
            if address is None or hostdev.get("type") not in ("pci", "mdev"):
                continue
            numbers = (int(address.get(part, "0"), 0) for part in _PARTS)
            source = address.get("uuid") or "{:04x}:{:02x}:{:02x}.{:x}".format(*numbers)
            yield domain.name(), source, domain_xml.is_ours(hostdev)
