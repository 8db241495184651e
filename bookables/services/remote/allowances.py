"""Limits what one person's use of one desktop can make a process hold.

The limits cover all of the person's sign-ins together, so signing in again gains nothing.
"""

import asyncio
import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast
from weakref import WeakSet

from bookables.core.i18n import translate
from bookables.errors import Conflict

# A WebSocket's messages are held whole, until the other side has taken them. Each WebSocket may
# hold this much, which is room for the longest paste.
BYTES_PER_WEBSOCKET = 2 * 2**20
# Those of an app or of RDP may hold more, while they hold no more than this together.
SHARED_BYTES = 128 * 2**20
_LONGEST_FRAME_HEADER = 14


class Allowance:
    """What one person has open to one desktop."""

    def __init__(self) -> None:
        self.sockets = WeakSet[socket.socket]()
        self.meters: set[MessageMeter] = set()
        self._counts = Counter[str]()

    @contextmanager
    def counting(self, refusal: str, most: int, *, others: int = 0) -> Iterator[None]:
        """Counts one more thing of a kind during the block. Raises `Conflict` if that is too many.

        Each kind has its own `refusal`, which is marked with `N_` and may hold `%(most)s`.
        `others` is the number of such things that are open outside any such block.
        """
        if self._counts[refusal] + others >= most:
            raise Conflict(translate(refusal) % {"most": most})
        self._counts[refusal] += 1
        try:
            yield
        finally:
            self._counts[refusal] -= 1


class MessageMeter(asyncio.Protocol):
    """Stands in front of a WebSocket's protocol, and cuts the connection if it holds too much.

    The libraries limit only the size of one message, and do not tell how much of one has arrived.
    """

    def __init__(self, protocol: asyncio.Protocol) -> None:
        self.was_cut = False
        self._protocol = protocol
        self._transport: asyncio.Transport | None = None
        self._allowance: Allowance | None = None
        self._is_sharing = False
        self._received = 0

    @classmethod
    def attached_to(cls, transport: asyncio.Transport) -> "MessageMeter":
        """Begins to measure a connection that is open already."""
        meter = cls(cast(asyncio.Protocol, transport.get_protocol()))
        if not transport.is_closing():
            meter._transport = transport
            transport.set_protocol(meter)
        return meter

    @property
    def held(self) -> int:
        """The bytes that have arrived and are not yet passed on, and those that wait to be sent."""
        return self._received + (self._transport.get_write_buffer_size() if self._transport else 0)

    def passed_on(self, message: str | bytes) -> None:
        size = len(message.encode() if isinstance(message, str) else message)
        self._received = max(0, self._received - size - _LONGEST_FRAME_HEADER)

    @contextmanager
    def sharing(self, allowance: Allowance) -> Iterator[None]:
        """Lets the connection hold large messages, as a part of `SHARED_BYTES`."""
        self._allowance, self._is_sharing = allowance, True
        allowance.meters.add(self)
        try:
            yield
        finally:
            self._is_sharing = False
            self._leave_if_done()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._protocol.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if self._transport and self._holds_too_much():
            self.was_cut = True
            self._transport.abort()
        else:
            self._protocol.data_received(data)

    def eof_received(self) -> bool | None:
        return self._protocol.eof_received()

    def pause_writing(self) -> None:
        self._protocol.pause_writing()

    def resume_writing(self) -> None:
        self._protocol.resume_writing()

    def connection_lost(self, error: Exception | None) -> None:
        self._transport = None
        self._leave_if_done()
        self._protocol.connection_lost(error)

    def _holds_too_much(self) -> bool:
        if self.held <= BYTES_PER_WEBSOCKET:
            return False
        return not self._allowance or sum(m.held for m in self._allowance.meters) > SHARED_BYTES

    def _leave_if_done(self) -> None:
        """Messages stay in memory until both the connection and the block that relays it end."""
        if self._allowance and not (self._transport or self._is_sharing):
            self._allowance.meters.discard(self)
