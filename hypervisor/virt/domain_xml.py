"""Reads a domain's XML, and adds and removes our GPU devices in it.

Our devices are recognised by the prefix of their alias. Other people's devices are left alone.
"""

from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element

from hypervisor.addresses import is_loopback
from hypervisor.errors import HostError
from hypervisor.virt.xmltree import add, attribute

_ALIAS_PREFIX = "ua-bookables-"
_GPU_ALIAS = f"{_ALIAS_PREFIX}gpu-"
_FUNCTION_ALIAS = f"{_ALIAS_PREFIX}part-"
_PORT_ALIAS = f"{_ALIAS_PREFIX}port-"
# These slots of the root bus avoid those that libvirt and QEMU keep for built-in devices.
_PORT_SLOTS = range(0x19, 0x02, -1)


def device_ids(domain: Element) -> tuple[str, ...]:
    """Returns the ids of our devices in the domain."""
    aliases = (_alias(device) for device in domain.findall("devices/*"))
    return tuple(
        alias.removeprefix(_GPU_ALIAS) for alias in aliases if alias.startswith(_GPU_ALIAS)
    )


def is_ours(device: Element) -> bool:
    return _alias(device).startswith(_ALIAS_PREFIX)


def set_devices(domain: Element, elements: Mapping[str, Sequence[Element]]) -> None:
    """Replaces our devices. `elements` maps each device id to one element per PCI function."""
    devices = domain.find("devices")
    if devices is None:
        devices = add(domain, "devices")
    for device in list(devices):
        if is_ours(device):
            devices.remove(device)
    express = devices.find("controller[@model='pcie-root']") is not None
    for device_id, functions in elements.items():
        bus = _add_port(devices, _PORT_ALIAS + device_id) if express else None
        for number, element in enumerate(functions):
            add(
                element,
                "alias",
                name=f"{_FUNCTION_ALIAS}{number}-{device_id}" if number else _GPU_ALIAS + device_id,
            )
            if bus is not None:
                at = add(
                    element, "address", type="pci", bus=str(bus), slot="0", function=str(number)
                )
                if number == 0 and len(functions) > 1:
                    at.set("multifunction", "on")
            devices.append(element)


def has_emulated_adapter(domain: Element) -> bool:
    return domain.find("devices/video/model[@type='none']") is None


def set_emulated_adapter(domain: Element, present: bool) -> None:
    """Turns the emulated display adapter on or off. Call it only for the site's own desktops.

    The console shows the emulated adapter whenever there is one, so it must be off to show a vGPU.
    """
    video = domain.find("devices/video")
    if video is not None and present != has_emulated_adapter(domain):
        video.clear()
        add(video, "model", type="vga" if present else "none")


def gpu_draws_console(domain: Element) -> bool:
    return any(map(is_ours, domain.findall("devices/hostdev[@display='on']")))


def display_exposed(domain: Element) -> bool:
    """Tells whether a display of the domain listens on an address other than loopback."""
    for listen in domain.findall("devices/graphics/listen"):
        address = listen.get("address")
        # With no address, libvirt's default of loopback applies.
        if listen.get("type") == "network" or (address and not is_loopback(address)):
            return True
    return False


def vnc_index(domain: Element) -> int | None:
    """Returns the position of the VNC display among the domain's displays, or None."""
    kinds = [graphics.get("type") for graphics in domain.findall("devices/graphics")]
    return kinds.index("vnc") if "vnc" in kinds else None


def _add_port(devices: Element, alias: str) -> int:
    """Adds a PCIe port on a slot of its own, and returns its bus number.

    libvirt would otherwise add a port itself. That port would lack our alias, and so would stay in
    the domain after the device is detached.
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
