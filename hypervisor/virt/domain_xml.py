"""Reads a domain's XML, and edits the only part that is ours: devices with our alias."""

import ipaddress
from collections.abc import Mapping
from xml.etree.ElementTree import Element

from hypervisor.errors import HostError
from hypervisor.virt.xmltree import add, attribute

_OURS = "ua-bookables-"
_GPU = f"{_OURS}gpu-"
_PORT = f"{_OURS}port-"
# Clear of the root-bus slots that libvirt and QEMU keep for built-in devices.
_PORT_SLOTS = range(0x19, 0x02, -1)


def device_ids(domain: Element) -> tuple[str, ...]:
    aliases = (_alias(device) for device in domain.findall("devices/*"))
    return tuple(alias.removeprefix(_GPU) for alias in aliases if alias.startswith(_GPU))


def set_devices(domain: Element, elements: Mapping[str, Element]) -> None:
    """Replaces our devices with `elements`, which are keyed by device id."""
    devices = domain.find("devices")
    if devices is None:
        devices = add(domain, "devices")
    for device in list(devices):
        if _alias(device).startswith(_OURS):
            devices.remove(device)
    for device_id, element in elements.items():
        add(element, "alias", name=_GPU + device_id)
        if devices.find("controller[@model='pcie-root']") is not None:
            bus = _add_port(devices, _PORT + device_id)
            add(element, "address", type="pci", bus=str(bus), slot="0", function="0")
        devices.append(element)


def display_exposed(domain: Element) -> bool:
    for listen in domain.findall("devices/graphics/listen"):
        address = listen.get("address")
        # With no address, libvirt's default of loopback applies.
        if listen.get("type") == "network" or (address and not _is_loopback(address)):
            return True
    return False


def vnc_index(domain: Element) -> int | None:
    kinds = [graphics.get("type") for graphics in domain.findall("devices/graphics")]
    return kinds.index("vnc") if "vnc" in kinds else None


def _add_port(devices: Element, alias: str) -> int:
    """Adds a PCIe port on a slot of its own, and returns its bus number.

    Left to itself, libvirt would add a port with no alias, which would outlive the device.
    """
    taken = {
        int(address.get("slot", "0"), 0)
        for address in devices.findall("*/address[@type='pci']")
        if int(address.get("bus", "0"), 0) == 0
    }
    slot = next((slot for slot in _PORT_SLOTS if slot not in taken), None)
    if slot is None:
        raise HostError("The domain has no free PCI slot for a GPU.")
    bus = 1 + max(int(c.get("index", "0")) for c in devices.findall("controller[@type='pci']"))
    port = add(devices, "controller", type="pci", index=str(bus), model="pcie-root-port")
    add(port, "alias", name=alias)
    add(port, "address", type="pci", bus="0", slot=str(slot), function="0")
    return bus


def _alias(device: Element) -> str:
    return attribute(device, "alias", "name")


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return address == "localhost"
