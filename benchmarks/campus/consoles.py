"""Holds consoles open on real QEMU guests, each asking for screen updates as a viewer does."""

import struct
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import click
from sqlalchemy import select
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import ClientConnection, connect
from websockets.typing import Origin

from benchmarks.campus.serving import Served, until
from bookables.db import fetch_all
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop, Power
from bookables.services.admin.sitefile.apply import apply_site
from bookables.services.admin.sitefile.schema import check_site
from bookables.services.bookings import new_booking
from bookables.services.storage import host_specs

# QEMU serves at most 32 viewers.
GUESTS, VIEWERS_EACH = 4, 25
PROFILE = "A40-12Q"
# Without KVM, a guest that boots takes a whole core.
BOOT_SECONDS = 45
_TIGHT = 7


@contextmanager
def open_consoles(site: Served) -> Iterator[None]:
    host_specs.prepare_local_node(click.echo, always=True)
    cards = [{"model": "NVIDIA A40", "profiles": [PROFILE]}]
    node = {"name": "real", "uri": "local", "simulated_cards": cards, "helper": "none"}
    wanted = [
        {"name": f"real{n}", "owner": f"u{n + 2}", "profile": PROFILE, "node": "real"}
        for n in range(GUESTS)
    ]
    with ThreadPoolExecutor(GUESTS * VIEWERS_EACH) as pool, ExitStack() as stack:
        stack.callback(host_specs.remove_domains)
        apply_site(check_site({"nodes": [node], "desktops": wanted}))
        real = select(Desktop).where(Desktop.name.startswith("real"))
        for desktop in fetch_all(real):
            new_booking.start_now(desktop.owner, desktop.id, 60)
        until(GUESTS, real.where(Desktop.power == Power.RUNNING).join(Booking))
        time.sleep(BOOT_SECONDS)
        viewers = []
        for desktop in fetch_all(real):
            address, cookie = f"127.0.0.1:{site.port}", site.cookie_of(desktop.owner.username)
            for _ in range(VIEWERS_EACH):
                link = connect(
                    f"ws://{address}/desktops/{desktop.id}/console/socket",
                    origin=Origin(f"http://{address}"),
                    additional_headers=cookie,
                    proxy=None,
                    max_size=None,
                )
                stack.enter_context(link)
                viewers.append(pool.submit(_watch, link, _greet(link)))
        yield
        assert not any(viewer.done() for viewer in viewers), "a console closed"


def _greet(link: ClientConnection) -> bytes:
    """VNC's handshake: the version, no password, a shared screen. Returns the screen's size."""
    for reply in (b"RFB 003.008\n", b"\x01", b"\x01"):
        link.recv(60)
        link.send(reply)
    screen = link.recv(60, decode=False)
    link.send(struct.pack(">BxHi", 2, 1, _TIGHT))
    return screen[:4]


def _watch(link: ClientConnection, size: bytes) -> None:
    with suppress(ConnectionClosed):
        while True:
            # What has changed, anywhere on the screen.
            link.send(struct.pack(">BBHH", 3, 1, 0, 0) + size)
            link.recv()
