"""The `gateway` verb, which stays running and connects the site to ports of the host's guests."""

from __future__ import annotations

import asyncio
import socket
import threading

from hypervisor.helper import console, guest_address, verbs
from hypervisor.helper.guest_ports import GuestPorts, allow_many_connections
from hypervisor.helper.host_os import HostOS
from hypervisor.helper.link import WINDOW_BYTES, Link


def serve(host: HostOS, incoming: int, outgoing: int) -> None:
    """Runs the helper's end of the link on these file descriptors, until the site closes it."""
    allow_many_connections()
    # The descriptors may be two pipes or one socket, and asyncio treats those differently. Copying
    # through a socket of our own works for both.
    ours, callers = socket.socketpair()
    threading.Thread(target=console.relay, args=(callers, incoming, outgoing), daemon=True).start()
    asyncio.run(_run_link(host, ours))


async def _run_link(host: HostOS, stream: socket.socket) -> None:
    ports = GuestPorts()

    async def connect(request: bytes) -> socket.socket:
        # The site names a domain and never an address, so it cannot reach anything but a guest.
        uuid, port = verbs.parse_channel(request)
        return await ports.connect(uuid, port, lambda: guest_address.find(host, uuid, port))

    reader, writer = await asyncio.open_connection(sock=stream, limit=WINDOW_BYTES)
    await Link(reader, writer, connect).run()
