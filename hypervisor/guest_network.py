"""Opens connections to guests' ports, on this computer and on remote hosts."""

import asyncio
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit
from weakref import WeakSet

from hypervisor.connect import open_host
from hypervisor.errors import GuestUnreachable, HostError, HostUnreachable
from hypervisor.helper.guest_address import CONNECT_SECONDS, Endpoint
from hypervisor.helper.guest_ports import GuestPorts
from hypervisor.helper.link import WINDOW_BYTES, Link, LinkClosed
from hypervisor.helper.protocol import HelperError
from hypervisor.helper_client import HelperClient, client_for
from hypervisor.model import HostConfig

# This allows for an SSH login and libvirt's answer, as well as the guest's.
OPEN_SECONDS = CONNECT_SECONDS + 15
# After a link could not be opened, its error is given again for this long without another login.
_RETRY_SECONDS = 2
_HELPER_EXIT_SECONDS = 5


class GuestNetwork:
    """The way from one process to every guest. It keeps one link open to each remote host."""

    def __init__(self) -> None:
        self._ports = GuestPorts()
        self._links: dict[HelperClient, asyncio.Task[Link]] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._login_threads = ThreadPoolExecutor(64, "link")
        self._helper_waiters = WeakSet[threading.Thread]()

    def close(self) -> None:
        """Ends its threads. Call it once its event loop has ended, which closes the links."""
        self._ports.close()
        self._login_threads.shutdown(wait=False)
        for waiter in list(self._helper_waiters):
            waiter.join(_HELPER_EXIT_SECONDS)

    async def connect(self, config: HostConfig, uuid: str, port: int) -> socket.socket:
        """Returns a non-blocking socket to the port, at the address that libvirt knows.

        Raises `GuestUnreachable` if the guest does not answer, and any other `HostError` if the
        fault lies with its host.
        """
        try:
            async with asyncio.timeout(OPEN_SECONDS):
                if not is_remote(config):
                    find = partial(_endpoint_of, config, uuid, port)
                    return await self._ports.connect(uuid, port, find)
                link = await asyncio.shield(self._link_to(config))
                return await link.open(f"{uuid} {port}".encode())
        except TimeoutError:
            raise HostUnreachable(f"{config.name} did not answer in {OPEN_SECONDS} s.") from None
        except LinkClosed:
            raise HostUnreachable(f"The connection to {config.name} was lost.") from None
        except HelperError as error:
            raise GuestUnreachable(str(error)) from error

    def _link_to(self, config: HostConfig) -> asyncio.Task[Link]:
        helper = client_for(config)
        if helper is None:
            raise HostError("The guests of a remote host need its helper, reached over SSH.")
        if helper not in self._links:
            self._links[helper] = asyncio.create_task(self._open_link(helper))
        return self._links[helper]

    async def _open_link(self, helper: HelperClient) -> Link:
        loop = asyncio.get_running_loop()
        try:
            stream = await loop.run_in_executor(
                self._login_threads, helper.open_gateway, self._helper_waiters.add
            )
            link = Link(*await asyncio.open_connection(sock=stream, limit=WINDOW_BYTES))
        except BaseException:
            loop.call_later(_RETRY_SECONDS, self._links.pop, helper)
            raise
        running = asyncio.create_task(link.run())
        self._running.add(running)
        running.add_done_callback(self._running.discard)
        running.add_done_callback(lambda _: self._links.pop(helper))
        return link


def is_remote(config: HostConfig) -> bool:
    """Tells whether the host is another computer, whose guests' addresses mean nothing here."""
    return bool(urlsplit(config.uri).netloc) or (config.helper or "").startswith("ssh://")


def _endpoint_of(config: HostConfig, uuid: str, port: int) -> Endpoint:
    with closing(open_host(config)) as host:
        return host.guest_endpoint(uuid, port)
