"""Asks a Linux guest which of our devices its own kernel has found.

The guest agent reads the guest's sysfs. Its channel goes through libvirt, so this also works on a
remote host, and for a guest with no network.
"""

import base64
import json
from typing import Any

import libvirt
import libvirt_qemu

from hypervisor.errors import GuestUnreachable
from hypervisor.virt import domain_xml
from hypervisor.virt.xmltree import attribute, parse

_AGENT_SECONDS = 15
_DEVICES = "/sys/bus/pci/devices"


def found_devices(domain: libvirt.virDomain) -> dict[str, str]:
    """Maps each of our devices that the guest lists to its PCI ids there, such as 10de:26b9.

    A device is recognised by the PCIe port that it is plugged into. Its ids would not do, because
    the guest's emulated adapter can have the same ones. Raises `GuestUnreachable`.
    """
    live, found = parse(domain.XMLDesc()), {}
    for device_id in domain_xml.device_ids(live):
        for port in live.findall("devices/controller[@model='pcie-root-port']"):
            if attribute(port, "alias", "name").endswith(device_id):
                slot = int(attribute(port, "address", "slot"), 0)
                if ids := _ids_behind(domain, f"0000:00:{slot:02x}.0"):
                    found[device_id] = ids
    return found


def _ids_behind(domain: libvirt.virDomain, port: str) -> str | None:
    bus = _read(domain, f"{_DEVICES}/{port}/secondary_bus_number")
    if not bus.isdecimal():
        return None
    facts = _read(domain, f"{_DEVICES}/0000:{int(bus):02x}:00.0/uevent").split()
    ids = (fact.removeprefix("PCI_ID=") for fact in facts if fact.startswith("PCI_ID="))
    return next(map(str.lower, ids), None)


def _read(domain: libvirt.virDomain, path: str) -> str:
    """Returns the text of a small file in the guest, or nothing if the guest has no such file."""
    try:
        handle = _ask(domain, "guest-file-open", path=path)
        data = _ask(domain, "guest-file-read", handle=handle)["buf-b64"]
        _ask(domain, "guest-file-close", handle=handle)
    except libvirt.libvirtError as error:
        # The agent has no error code for this.
        if "No such file" in str(error):
            return ""
        raise GuestUnreachable(f"The guest's agent does not answer: {error}") from error
    return base64.b64decode(data).decode(errors="replace").strip()


def _ask(domain: libvirt.virDomain, command: str, **arguments: object) -> Any:
    request = json.dumps({"execute": command, "arguments": arguments})
    return json.loads(libvirt_qemu.qemuAgentCommand(domain, request, _AGENT_SECONDS, 0))["return"]
