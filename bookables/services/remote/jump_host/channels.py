"""What a signed-in client can open: a forward to a guest's port, or a session that only advises."""

import asyncio
import socket
from contextlib import suppress

import asyncssh

_CHUNK_BYTES = 64 * 1024
# Once the client has gone, the guest has this long to take the last of what it sent.
_FLUSH_SECONDS = 5


class PacedConnection(asyncssh.SSHServerConnection):
    """A connection that knows when its client has stopped reading.

    AsyncSSH sends whatever a client's window allows, even if the socket is full. A client that
    grants a window of gigabytes, as PuTTY can, would get all that buffered in this process.
    """

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._paced = transport
        self.has_room = asyncio.Event()
        self.has_room.set()
        super().connection_made(transport)

    def pause_writing(self) -> None:
        self.has_room.clear()
        # The answers to further requests would pile up too.
        self._paced.pause_reading()

    def resume_writing(self) -> None:
        self.has_room.set()
        self._paced.resume_reading()

    def disconnect(self, code: int, reason: str, lang: str = "en-US") -> None:
        """Sends the channels' closing and the reason together.

        `ssh -J` exits as soon as its channel closes, and would miss a reason that came later.
        """
        self._cork(True)
        super().disconnect(code, reason, lang)
        self._cork(False)

    def _cork(self, on: bool) -> None:
        # The socket may have been closed already.
        with suppress(OSError):
            self._paced.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, on)


class Forward(asyncssh.SSHTCPSession[bytes]):
    """Copies bytes between a channel and a guest's socket, at the pace of the slower side."""

    def __init__(self, connection: PacedConnection, channel: asyncssh.SSHTCPChannel[bytes]) -> None:
        self._connection, self._channel = connection, channel
        self._started, self._closed = asyncio.Event(), asyncio.Event()
        self._window_is_open = asyncio.Event()
        self._window_is_open.set()
        # The channel is paused while this holds data. Empty bytes stand for the end of file.
        self._from_client = asyncio.Queue[bytes]()

    async def relay(self, guest: socket.socket) -> None:
        """Runs until both sides have finished sending, or either has gone."""
        async with asyncio.TaskGroup() as tasks:
            up = tasks.create_task(self._to_guest(guest))
            down = tasks.create_task(self._to_client(guest, up))
            await self._closed.wait()
            down.cancel()
            await asyncio.wait([up], timeout=_FLUSH_SECONDS)
            up.cancel()

    def session_started(self) -> None:
        self._started.set()

    def data_received(self, data: bytes, datatype: asyncssh.DataType) -> None:
        self._channel.pause_reading()
        self._from_client.put_nowait(data)

    def eof_received(self) -> bool:
        self._from_client.put_nowait(b"")
        return True

    def pause_writing(self) -> None:
        self._window_is_open.clear()

    def resume_writing(self) -> None:
        self._window_is_open.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._from_client.put_nowait(b"")
        self._closed.set()

    async def _to_guest(self, guest: socket.socket) -> None:
        with suppress(OSError):
            while data := await self._from_client.get():
                await asyncio.get_running_loop().sock_sendall(guest, data)
                if not self._closed.is_set():
                    self._channel.resume_reading()
            guest.shutdown(socket.SHUT_WR)

    async def _to_client(self, guest: socket.socket, other_way: asyncio.Task[None]) -> None:
        await self._started.wait()
        with suppress(OSError):
            while data := await asyncio.get_running_loop().sock_recv(guest, _CHUNK_BYTES):
                self._channel.write(data)
                await self._window_is_open.wait()
                await self._connection.has_room.wait()
                # None of these waits lets other connections run while the data keeps flowing.
                await asyncio.sleep(0)
            self._channel.write_eof()
            await asyncio.wait([other_way])
        self._channel.close()


class Advice(asyncssh.SSHServerSession[str]):
    """Answers a request for a shell, a command or SFTP with a text, and fails. It runs nothing."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines

    def connection_made(self, chan: asyncssh.SSHServerChannel[str]) -> None:
        self._channel = chan

    def shell_requested(self) -> bool:
        return True

    def exec_requested(self, command: str) -> bool:
        return True

    def subsystem_requested(self, subsystem: str) -> bool:
        return True

    def session_started(self) -> None:
        end = "\r\n" if self._channel.get_terminal_type() else "\n"
        self._channel.write_stderr("".join(line + end for line in self._lines))
        self._channel.exit(1)
