"""The `console` and `guest_console` verbs, which connect the caller to a domain's VNC server."""

from __future__ import annotations

import os
import socket
import threading
from contextlib import suppress

from hypervisor.helper import guest_address
from hypervisor.helper.host_os import HostOS
from hypervisor.helper.protocol import HelperError

_CHUNK = 256 * 1024


def connect(host: HostOS, uuid: str) -> socket.socket:
    """Connects to a running domain's VNC display.

    The address comes from libvirt, so a caller cannot make the helper connect anywhere else.
    """
    domain = guest_address.live_xml(host, uuid)
    name, vnc = domain.findtext("name"), domain.find("devices/graphics[@type='vnc']")
    if domain.get("id") is None:
        raise HelperError(f"Domain {name} is not running.")
    if vnc is not None and (path := vnc.get("socket")):
        stream = socket.socket(socket.AF_UNIX)
        stream.connect(path)
        return stream
    if vnc is not None and vnc.get("port", "").isdigit():
        address = vnc.get("listen", "127.0.0.1")
        return socket.create_connection((address, int(vnc.attrib["port"])))
    raise HelperError(f"Domain {name} has no VNC display that listens on a socket or a port.")


def connect_guest(host: HostOS, uuid: str, port: int) -> socket.socket:
    """Connects to the guest's own VNC server, only at the address that libvirt knows for it."""
    return guest_address.connect(guest_address.find(host, uuid, port))


def relay(stream: socket.socket, incoming: int, outgoing: int) -> None:
    """Copies bytes both ways between the stream and the caller, until either side closes."""

    def to_stream() -> None:
        with suppress(OSError):
            while data := os.read(incoming, _CHUNK):
                stream.sendall(data)
        with suppress(OSError):
            stream.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=to_stream, daemon=True).start()
    with suppress(OSError):
        while data := stream.recv(_CHUNK):
            while data:
                data = data[os.write(outgoing, data) :]
