"""Connects to a port of a guest. A host's helper and a site on the host itself both use this.

The errors' texts are shown to the desktop's user.
"""

from __future__ import annotations

import asyncio
import resource
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from weakref import WeakValueDictionary

from hypervisor.helper.guest_address import CONNECT_SECONDS, Endpoint, require_guest_answered
from hypervisor.helper.protocol import HelperError

# A page opens many connections at once, and libvirt is asked only once for all of them.
_REMEMBER_SECONDS = 2


class GuestPorts:
    """Opens connections on the running event loop."""

    def __init__(self) -> None:
        self._endpoints: dict[tuple[str, int], asyncio.Future[Endpoint]] = {}
        # There are many threads, so that a libvirt which hangs does not delay another one's guests.
        self._threads = ThreadPoolExecutor(64, "guest address")
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def connect(self, uuid: str, port: int, find: Callable[[], Endpoint]) -> socket.socket:
        """Returns a non-blocking socket. `find` asks libvirt where the guest's port is."""
        endpoint = await asyncio.shield(self._endpoint(uuid, port, find))
        stream = socket.socket(socket.AF_INET6 if ":" in endpoint.address else socket.AF_INET)
        stream.setblocking(False)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            target = (endpoint.address, endpoint.port)
            connecting = asyncio.get_running_loop().sock_connect(stream, target)
            await asyncio.wait_for(connecting, CONNECT_SECONDS)
            require_guest_answered(endpoint)
        except BaseException as error:
            stream.close()
            if isinstance(error, ConnectionRefusedError):
                raise HelperError(f"Nothing listens on port {port} of the desktop.") from error
            # Before Python 3.11, which a host may have, asyncio's timeout is no OSError.
            if isinstance(error, (OSError, asyncio.TimeoutError)):
                raise HelperError(f"The desktop does not answer on port {port}.") from error
            raise
        return stream

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    async def _find_in_turn(self, uuid: str, find: Callable[[], Endpoint]) -> Endpoint:
        """Uses one thread for each guest, so that trying many ports delays no other guest."""
        async with self._turns.setdefault(uuid, asyncio.Lock()):
            return await asyncio.get_running_loop().run_in_executor(self._threads, find)

    def _endpoint(
        self, uuid: str, port: int, find: Callable[[], Endpoint]
    ) -> asyncio.Future[Endpoint]:
        if (key := (uuid, port)) not in self._endpoints:
            loop = asyncio.get_running_loop()
            self._endpoints[key] = loop.create_task(self._find_in_turn(uuid, find))
            self._endpoints[key].add_done_callback(
                lambda _: loop.call_later(_REMEMBER_SECONDS, self._endpoints.pop, key)
            )
        return self._endpoints[key]


def allow_many_connections() -> None:
    """Raises this process's limit on open files, whose usual 1,024 a few classes would use up."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
