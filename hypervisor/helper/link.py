"""Carries many connections to guests over the one stream between a site and a host's helper.

Both ends run this code. Each connection is a channel, which joins a socket at one end to a socket
at the other. A channel may send only `WINDOW_BYTES` more than the other end has passed on, so a
slow reader fills no buffer and holds up no other channel. When either socket closes, so does the
other. One that is only shut down for sending can still receive, as in TCP.

The frames are part of the helper's protocol, so their layout and numbers never change.
"""

from __future__ import annotations

import asyncio
import itertools
import select
import socket
import struct
from collections.abc import Awaitable, Callable
from contextlib import suppress
from enum import IntEnum
from typing import cast

from hypervisor.helper.protocol import HelperError

WINDOW_BYTES = 1024 * 1024
# A closed channel's last data is dropped if its reader has not taken it after this long.
_FLUSH_SECONDS = 60
_HANG_UP_CHECK_SECONDS = 1
# A frame begins with its kind, its channel's number, and the length of the bytes that follow.
_HEADER = struct.Struct("!BII")
_COUNT = struct.Struct("!I")

Connect = Callable[[bytes], Awaitable[socket.socket]]


class Frame(IntEnum):
    # The site asks for a channel. The bytes say where it should lead.
    OPEN = 1
    OPENED = 2
    DATA = 3
    # The sender has passed on this many bytes, so the receiver may send as many more.
    CREDIT = 4
    # The channel has ended. If it never opened, the bytes say why.
    CLOSE = 5
    # The sender has no more data, but still takes the receiver's.
    EOF = 6


class LinkClosed(HelperError):
    """The stream between the site and the helper has ended."""


class Link:
    """One end of the stream. The site calls `open`, and the helper answers with `connect`."""

    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        connect: Connect | None = None,
    ) -> None:
        self._reader, self._writer, self._connect = reader, writer, connect
        self._channels: dict[int, _Channel] = {}
        self._numbers = itertools.count(1)

    @property
    def is_closed(self) -> bool:
        return self._writer.is_closing()

    async def open(self, request: bytes) -> socket.socket:
        """Returns a socket that leads to where the request says. Raises `HelperError`."""
        channel = _Channel(self, next(self._numbers))
        ours, callers = socket.socketpair()
        try:
            await asyncio.get_running_loop().connect_accepted_socket(lambda: channel, ours)
            if self.is_closed:
                raise LinkClosed("The link has closed.")
            self._channels[channel.number] = channel
            self.send(Frame.OPEN, channel.number, request)
            if error := await channel.answer:
                raise error
        except BaseException:
            callers.close()
            raise
        callers.setblocking(False)
        return callers

    async def run(self) -> None:
        """Handles frames until the stream ends, and then closes every channel."""
        try:
            with suppress(asyncio.IncompleteReadError, OSError):
                while True:
                    header = await self._reader.readexactly(_HEADER.size)
                    kind, number, length = _HEADER.unpack(header)
                    if length > WINDOW_BYTES:
                        break
                    self._handle(kind, number, await self._reader.readexactly(length))
        finally:
            self._writer.close()
            for channel in list(self._channels.values()):
                channel.close(LinkClosed("The link has closed."))

    def send(self, kind: Frame, number: int, payload: bytes = b"") -> None:
        # There is no need to wait for the stream, since the windows limit what can pile up in it.
        if not self.is_closed:
            self._writer.write(_HEADER.pack(kind, number, len(payload)) + payload)

    def close_channel(self, number: int, reason: str = "") -> None:
        """Tells the other end that a channel has ended, unless it was that end which said so."""
        if self._channels.pop(number, None):
            self.send(Frame.CLOSE, number, reason.encode())

    def _handle(self, kind: int, number: int, payload: bytes) -> None:
        if kind == Frame.OPEN and self._connect:
            new = self._channels[number] = _Channel(self, number)
            new.connecting = asyncio.create_task(self._accept(new, self._connect(payload)))
        elif (channel := self._channels.get(number)) is None:
            # This end has closed the channel, and the other end did not know that yet.
            return
        elif kind == Frame.OPENED:
            channel.settle(None)
        elif kind == Frame.DATA:
            channel.pass_on(payload)
        elif kind == Frame.EOF:
            channel.pass_on_eof()
        elif kind == Frame.CREDIT:
            channel.add_credit(*_COUNT.unpack(payload))
        elif kind == Frame.CLOSE:
            del self._channels[number]
            channel.close(HelperError(payload.decode(errors="replace")))

    async def _accept(self, channel: _Channel, connecting: Awaitable[socket.socket]) -> None:
        try:
            stream = await connecting
            await asyncio.get_running_loop().connect_accepted_socket(lambda: channel, stream)
        except (HelperError, OSError) as error:
            self.close_channel(channel.number, str(error))


class _Channel(asyncio.Protocol):
    """One end of a channel. It sends what its socket receives, and writes what the link brings."""

    def __init__(self, link: Link, number: int) -> None:
        self.number = number
        # At the site, this is given the reason why the channel could not be opened, or None.
        self.answer: asyncio.Future[HelperError | None] = asyncio.get_running_loop().create_future()
        # At the helper, this is the task that connects to the guest.
        self.connecting: asyncio.Task[None] | None = None
        self._link = link
        self._transport: asyncio.Transport | None = None
        self._credit = WINDOW_BYTES
        self._passed_on = 0
        self._reader_is_behind = False
        self._sent_eof = self._passed_on_eof = False

    def settle(self, error: HelperError | None) -> None:
        if not self.answer.done():
            self.answer.set_result(error)

    def pass_on(self, data: bytes) -> None:
        if self._transport and not self._transport.is_closing():
            self._transport.write(data)
            self._passed_on += len(data)
            self._give_credit()

    def pass_on_eof(self) -> None:
        self._passed_on_eof = True
        if self._sent_eof:
            self.close(HelperError())
        elif self._transport:
            # If the socket has been reset, reading from it will close the channel.
            with suppress(OSError):
                self._transport.write_eof()

    def add_credit(self, count: int) -> None:
        self._credit += count
        if self._transport and self._credit > 0:
            self._transport.resume_reading()

    def close(self, reason: HelperError) -> None:
        self.settle(reason)
        if self._transport:
            self._transport.close()
            if self._transport.get_write_buffer_size():
                asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self._drop_unsent)
        elif self.connecting:
            self.connecting.cancel()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if self.connecting:
            self._link.send(Frame.OPENED, self.number)

    def data_received(self, data: bytes) -> None:
        self._link.send(Frame.DATA, self.number, data)
        self._credit -= len(data)
        if self._transport and self._credit <= 0:
            self._transport.pause_reading()

    def eof_received(self) -> bool:
        self._sent_eof = True
        self._link.send(Frame.EOF, self.number)
        if self._passed_on_eof:
            self.close(HelperError())
        else:
            self._close_once_hung_up()
        return True

    def pause_writing(self) -> None:
        self._reader_is_behind = True

    def resume_writing(self) -> None:
        self._reader_is_behind = False
        self._give_credit()

    def connection_lost(self, error: Exception | None) -> None:
        self._transport = None
        self._link.close_channel(self.number)

    def _give_credit(self) -> None:
        if not self._reader_is_behind and self._passed_on >= WINDOW_BYTES // 4:
            self._link.send(Frame.CREDIT, self.number, _COUNT.pack(self._passed_on))
            self._passed_on = 0

    def _close_once_hung_up(self) -> None:
        """After a socket's end of file, asyncio does not report that its peer has closed it."""
        if self._transport and not self._transport.is_closing():
            hang_ups = select.poll()
            hang_ups.register(self._transport.get_extra_info("socket"), select.POLLHUP)
            if hang_ups.poll(0):
                self.close(HelperError())
            else:
                loop = asyncio.get_running_loop()
                loop.call_later(_HANG_UP_CHECK_SECONDS, self._close_once_hung_up)

    def _drop_unsent(self) -> None:
        if self._transport:
            self._transport.abort()
