"""Joins the caller to the VNC display of a running domain."""

from __future__ import annotations

import os
import re
import socket
import threading
from contextlib import suppress
from xml.etree import ElementTree

from hypervisor.helper.machine import Machine
from hypervisor.helper.wire import Failure, Unreadable

_CHUNK = 256 * 1024


def connect(machine: Machine, uuid: str) -> socket.socket:
    """The address comes from libvirt, so a caller can reach nothing but a domain's display."""
    status, text = machine.run("virsh", "--readonly", "-c", "qemu:///system", "dumpxml", uuid)
    if status:
        raise Failure(text.strip())
    try:
        domain = ElementTree.fromstring(text[max(text.find("<domain"), 0) :])
    except ElementTree.ParseError:
        raise Unreadable("`virsh dumpxml`", text) from None
    name, vnc = domain.findtext("name"), domain.find("devices/graphics[@type='vnc']")
    if domain.get("id") is None:
        raise Failure(f"Domain {name} is not running.")
    if vnc is not None and (path := vnc.get("socket")):
        stream = socket.socket(socket.AF_UNIX)
        stream.connect(path)
        return stream
    if vnc is not None and vnc.get("port", "").isdigit():
        address = vnc.get("listen", "127.0.0.1")
        return socket.create_connection((address, int(vnc.attrib["port"])))
    raise Failure(f"Domain {name} has no VNC display that listens on a socket or a port.")


def connect_guest(machine: Machine, uuid: str, port: int) -> socket.socket:
    """To the guest's own VNC server, and only at the address that libvirt leased to it."""
    virsh = ("virsh", "--readonly", "-c", "qemu:///system")
    status, text = machine.run(*virsh, "domifaddr", uuid, "--source", "lease")
    if status:
        raise Failure(text.strip())
    leases = sorted(re.findall(r"\s(ipv[46])\s+([0-9a-f.:]+)/\d+", text))
    if not leases:
        raise Failure("The guest has no address from one of libvirt's networks.")
    stream = socket.create_connection((leases[0][1], port), 5)
    stream.settimeout(None)
    return stream


def relay(stream: socket.socket, incoming: int, outgoing: int) -> None:
    """Until either side hangs up."""

    def to_display() -> None:
        with suppress(OSError):
            while data := os.read(incoming, _CHUNK):
                stream.sendall(data)
        with suppress(OSError):
            stream.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=to_display, daemon=True).start()
    with suppress(OSError):
        while data := stream.recv(_CHUNK):
            while data:
                data = data[os.write(outgoing, data) :]
