"""The gateway: the one way from the site to a guest, for as long as a person may use it.

    async with gateway.visit(visitor, desktop_id) as visit:
        stream = await visit.connect(22)

When the person's access ends, the block is cancelled and raises the reason, and its connections are
cut. A visit that has connected checks its owner in, and shows them as connected.
"""

import asyncio
import logging
import secrets
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    closing,
    suppress,
)
from contextvars import Context
from typing import Any, TypeVar
from weakref import WeakSet, WeakValueDictionary

from flask import Flask
from sqlalchemy.exc import OperationalError

from bookables.core.i18n import N_, _, current_language, translate
from bookables.errors import BookablesError, Conflict, Unreachable
from bookables.services.desktops import visitors
from bookables.services.remote import access
from bookables.services.remote.access import Guest, Visitor
from bookables.services.remote.allowances import Allowance
from hypervisor.connect import open_host
from hypervisor.errors import GuestUnreachable, HostError
from hypervisor.guest_network import GuestNetwork
from hypervisor.helper.guest_ports import allow_many_connections

T = TypeVar("T")
log = logging.getLogger(__name__)

RECHECK_SECONDS = 2
# A visit outlasts its last block by this long, so that the next request finds its connections open.
LINGER_SECONDS = 20
# One person may have this many to one desktop. That is far more than a browser opens, and keeps
# them from using up a process's files and memory.
MOST_CONNECTIONS = 128
MOST_REQUESTS = 512
_TOO_MANY_CONNECTIONS = N_("You already have %(most)s connections to this desktop.")
_TOO_MANY_REQUESTS = N_("You already have %(most)s requests to this desktop.")
# These are the words of `hypervisor`, which has no translations.
_WHILE_STARTING = (
    N_("The desktop has no network address yet."),
    N_("Nothing listens on port %(port)s of the desktop."),
    N_("The desktop does not answer on port %(port)s."),
)


class GuestSilent(Unreachable):
    """The guest has no address, or nothing answers on the port. It may still be starting."""


class Gateway:
    """One process's gateway. Use it from one event loop."""

    def __init__(self, app: Flask) -> None:
        self.app = app
        self.network = GuestNetwork()
        self._visits: dict[Hashable, Visit] = {}
        # The key is a person's id and a desktop's id.
        self.allowances = WeakValueDictionary[tuple[int, int], Allowance]()
        # Writers wait for the lock, and consoles for a node. Neither may delay a check of access.
        self.reading_threads = ThreadPoolExecutor(4, "gateway read")
        self.writing_threads = ThreadPoolExecutor(4, "gateway write")
        self.console_threads = ThreadPoolExecutor(32, "console")
        allow_many_connections()

    async def read(self, service: Callable[[], T]) -> T:
        """Calls a service that only reads the database, on a thread and in the app's context.

        The service keeps the caller's language.
        """
        return await self._call(self.reading_threads, service)

    async def write(self, service: Callable[[], T]) -> T:
        """Does the same as `read`, for a service that may wait for the write lock."""
        return await self._call(self.writing_threads, service)

    @asynccontextmanager
    async def visit(
        self,
        visitor: Visitor,
        desktop_id: int,
        *,
        teachers: bool = False,
        linger: float = LINGER_SECONDS,
        shown: bool = True,
    ) -> AsyncIterator["Visit"]:
        """Runs the block while `access.get_guest` allows it. Raises `BookablesError` otherwise.

        Blocks with the same arguments share one `Visit`, so a request costs no query of its own.
        Without `shown`, the visitor is not shown as connected, and the caller logs what they do.
        """
        # A visit's refusals are in the language of the block that began it.
        key = (visitor, desktop_id, teachers, linger, shown, current_language.get())
        if key not in self._visits:
            self._visits[key] = Visit(
                self, visitor, desktop_id, teachers, linger, shown, lambda: self._visits.pop(key)
            )
        async with self._visits[key].entered() as visit:
            with visit.allowance.counting(_TOO_MANY_REQUESTS, MOST_REQUESTS):
                yield visit

    async def _call(self, threads: Executor, service: Callable[[], T]) -> T:
        def call() -> T:
            try:
                with self.app.app_context():
                    return service()
            except OperationalError as error:
                raise Unreachable(_("The site's database does not answer. Try again.")) from error

        return await asyncio.get_running_loop().run_in_executor(threads, _language_only().run, call)


class Visit:
    """One person's use of one guest."""

    # This is what the last check of access found.
    guest: Guest
    # The same person's other visits to this guest share it.
    allowance: Allowance

    def __init__(
        self,
        gateway: Gateway,
        visitor: Visitor,
        desktop_id: int,
        teachers: bool,
        linger: float,
        shown: bool,
        on_end: Callable[[], object],
    ) -> None:
        self._gateway, self._visitor, self._desktop_id = gateway, visitor, desktop_id
        self._teachers, self._linger, self._on_end = teachers, linger, on_end
        self._shown = shown
        self._admitted = asyncio.Event()
        self._refusal: BookablesError | None = None
        # Each open block has a timeout that is not set. Setting it is what cancels the block.
        self._blocks: set[asyncio.Timeout] = set()
        self._last_used = time.monotonic()
        self._sockets = WeakSet[socket.socket]()
        self._kept: dict[Hashable, Any] = {}
        self._keeping = asyncio.Lock()
        self._cleanup = AsyncExitStack()
        self._recording: asyncio.Task[None] | None = None
        self._ended = asyncio.Event()
        self._watching = asyncio.create_task(self._watch(), context=_language_only())

    async def connect(self, port: int) -> socket.socket:
        """Returns a non-blocking socket to a port of the guest, which the caller must close.

        Raises `GuestSilent`, or `Unreachable` if the fault lies with the guest's node.
        """
        guest = self.guest
        try:
            return await self._open(
                lambda: self._gateway.network.connect(guest.host, guest.uuid, port)
            )
        except GuestSilent as error:
            raise GuestSilent(in_readers_words(str(error), port)) from error

    async def open_console(self, *, guest_vnc: bool = False) -> socket.socket:
        """Returns a VNC stream to the desktop's display, or to the guest's own VNC server."""
        guest = self.guest

        def connect() -> socket.socket:
            with closing(open_host(guest.host)) as host:
                if guest_vnc and guest.vnc_port:
                    return host.open_guest_vnc(guest.uuid, guest.vnc_port)
                return host.open_console(guest.uuid)

        loop = asyncio.get_running_loop()
        return await self._open(
            lambda: loop.run_in_executor(self._gateway.console_threads, connect), console=True
        )

    async def keep(self, key: Hashable, make: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """Returns something that the visit's blocks share, such as a pool of HTTP connections.

        It is made on first use, and closed when the visit ends.
        """
        async with self._keeping:
            if key not in self._kept:
                self._kept[key] = await self._cleanup.enter_async_context(make())
        kept: T = self._kept[key]
        return kept

    @asynccontextmanager
    async def entered(self) -> AsyncIterator["Visit"]:
        try:
            async with asyncio.timeout(None) as block:
                self._blocks.add(block)
                try:
                    await self._admitted.wait()
                    yield self
                finally:
                    self._blocks.discard(block)
                    self._last_used = time.monotonic()
        except TimeoutError:
            if self._refusal and block.expired():
                raise self._refusal from None
            raise

    async def _open(
        self, connect: Callable[[], Awaitable[socket.socket]], *, console: bool = False
    ) -> socket.socket:
        connected = sum(stream.fileno() >= 0 for stream in self.allowance.sockets)
        try:
            with self.allowance.counting(_TOO_MANY_CONNECTIONS, MOST_CONNECTIONS, others=connected):
                stream = await connect()
        except HostError as error:
            kind = GuestSilent if isinstance(error, GuestUnreachable) else Unreachable
            raise kind(str(error)) from error
        if self._refusal:
            stream.close()
            raise self._refusal
        self._sockets.add(stream)
        self.allowance.sockets.add(stream)
        if self._shown and not self._recording:
            self._recording = asyncio.create_task(self._record(console), context=Context())
        return stream

    async def _watch(self) -> None:
        """Checks the visitor's access until it ends, or the visit is no longer used."""
        refusal: BookablesError = Conflict(_("The connection to the desktop has ended."))
        try:
            while True:
                user_id, self.guest = await self._gateway.read(self._check_access)
                key = user_id, self._desktop_id
                self.allowance = self._gateway.allowances.setdefault(key, Allowance())
                self._admitted.set()
                await asyncio.sleep(RECHECK_SECONDS)
                if not self._blocks and time.monotonic() - self._last_used >= self._linger:
                    break
        except BookablesError as error:
            refusal = error
        except Exception:
            log.exception("Access to desktop %d could not be checked", self._desktop_id)
        finally:
            self._end(refusal)
            await self._cleanup.aclose()

    def _check_access(self) -> tuple[int, Guest]:
        actor = access.require_user(self._visitor)
        return actor.id, access.get_guest(actor, self._desktop_id, teachers=self._teachers)

    def _end(self, refusal: BookablesError) -> None:
        self._refusal = refusal
        self._on_end()
        self._ended.set()
        for block in self._blocks:
            block.reschedule(0)
        for stream in self._sockets:
            with suppress(OSError):
                stream.shutdown(socket.SHUT_RDWR)

    async def _record(self, console: bool) -> None:
        """Shows the visitor as connected until the visit ends."""
        key = secrets.token_hex(16)

        def renew() -> None:
            actor = access.require_user(self._visitor)
            visitors.record_visitor(key, actor, self._desktop_id, console=console)

        while not self._ended.is_set():
            # A failure here must not end the visit, and `_watch` will notice if access has ended.
            with suppress(BookablesError):
                await self._gateway.write(renew)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ended.wait(), visitors.RENEW_SECONDS)
        with suppress(BookablesError):
            await self._gateway.write(lambda: visitors.remove_visitor(key))


def in_readers_words(error: str, port: int) -> str:
    """Translates what a node says of a guest that is starting. Its other errors stay English."""
    values = {"port": port}
    known = (translate(each) % values for each in _WHILE_STARTING if each % values == error)
    return next(known, error)


def _language_only() -> Context:
    """Returns a context that has the current language, and nothing else of the request."""
    context = Context()
    context.run(current_language.set, current_language.get())
    return context
