"""QEMU's own network for one guest, which needs no rights on the host and leads nowhere.

The site reaches such a guest through ports that QEMU forwards from loopback. libvirt can neither
restrict this network nor forward its ports, so both are asked of QEMU directly.
"""

import re
from xml.etree.ElementTree import Element

import libvirt
import libvirt_qemu

from hypervisor.errors import GuestUnreachable
from hypervisor.helper.guest_address import Endpoint
from hypervisor.virt.xmltree import add, attribute

_ID = "bookables"
_BACKEND = f"user,id={_ID},restrict=on,ipv6=off"
_LOOPBACK = "127.0.0.1"
# Neither libvirt nor the ports for GPUs use this slot of the root bus.
_SLOT = "0x1c"


def is_used_by(domain: Element) -> bool:
    return any(e.tag == "qemu:arg" and e.get("value") == _BACKEND for e in domain.iterfind("*/*"))


def replace_interface(domain: Element, interface: Element) -> None:
    """Puts the guest on QEMU's own network, in place of this interface of its definition."""
    domain.findall("devices")[0].remove(interface)
    domain.set("xmlns:qemu", "http://libvirt.org/schemas/domain/qemu/1.0")
    mac = attribute(interface, "mac", "address")
    device = f"virtio-net-pci,netdev={_ID},mac={mac},bus=pcie.0,addr={_SLOT},romfile="
    command_line = add(domain, "qemu:commandline")
    for word in ("-netdev", _BACKEND, "-device", device):
        add(command_line, "qemu:arg", value=word)


def forward(domain: libvirt.virDomain, port: int) -> Endpoint:
    """Returns the loopback port that leads to this port of the guest, until the domain stops."""
    if endpoint := _forwarded(domain, port):
        return endpoint
    refusal = _monitor(domain, f"hostfwd_add {_ID} tcp:{_LOOPBACK}:0-:{port:d}")
    if endpoint := _forwarded(domain, port):
        return endpoint
    raise GuestUnreachable(f"QEMU did not open port {port} of the desktop. {refusal}".strip())


def _forwarded(domain: libvirt.virDomain, port: int) -> Endpoint | None:
    row = rf"TCP\[HOST_FORWARD\] +\d+ +{re.escape(_LOOPBACK)} +(\d+) +\S+ +{port} "
    found = re.search(row, _monitor(domain, "info usernet"))
    return Endpoint(_LOOPBACK, int(found[1])) if found else None


def _monitor(domain: libvirt.virDomain, command: str) -> str:
    flags = libvirt_qemu.VIR_DOMAIN_QEMU_MONITOR_COMMAND_HMP
    return str(libvirt_qemu.qemuMonitorCommand(domain, command, flags))
