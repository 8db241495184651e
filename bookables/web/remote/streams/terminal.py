"""Relays a shell in the guest over a WebSocket.

Binary messages carry the keys and the output, and text messages carry JSON. The page sends
`{"size": [columns, rows]}`, which must come first, and `{"shown": bytes}` as it draws the output.
The site sends `{"ready": true}`, and ends with `{"exited": true}` or `{"problem": {...}}`.
"""

import asyncio
import json
from contextlib import closing, suppress
from typing import Any

from asyncssh import SSHClientProcess
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from bookables.core.i18n import N_, _
from bookables.errors import BookablesError, Conflict, Invalid
from bookables.services.remote import guest_ssh
from bookables.web.remote.connections import (
    gateway_of,
    id_in_path,
    until_first_ends,
    visitor_of,
    websocket_route,
)
from bookables.web.remote.file_requests import problem_of

# A browser accepts messages however far behind it is, so the site stops this far ahead of it.
MOST_UNSHOWN_BYTES = 32 * 1024
MOST_UNREAD_INPUT_BYTES = 2 * 2**20
MOST_TERMINALS = 32
_CHUNK_BYTES = 8 * 1024
_MOST_CELLS = 2000
_TOO_MANY = N_("You already have %(most)s terminals open to this desktop.")


class _Relay:
    def __init__(
        self, websocket: WebSocket, login: guest_ssh.GuestLogin, shell: SSHClientProcess[bytes]
    ) -> None:
        self._websocket, self._login, self._shell = websocket, login, shell
        self._unshown = 0
        self._caught_up = asyncio.Event()

    async def to_browser(self) -> None:
        while True:
            with guest_ssh.as_guest_errors():
                output = await self._shell.stdout.read(_CHUNK_BYTES)
            if not output:
                return
            self._unshown += len(output)
            await _send(self._websocket, output)
            while self._unshown >= MOST_UNSHOWN_BYTES:
                self._caught_up.clear()
                await self._caught_up.wait()

    async def to_guest(self) -> None:
        """Never waits for the shell, which may itself be waiting for its output to be shown."""
        while True:
            message = await _receive(self._websocket)
            await self._login.drain()
            # Once the shell has ended, the other direction says so.
            with suppress(OSError):
                self._handle(message)

    def _handle(self, message: Any) -> None:
        match message:
            case bytes():
                if self._shell.channel.get_write_buffer_size() > MOST_UNREAD_INPUT_BYTES:
                    raise Conflict(_("More text was pasted than the desktop could take."))
                self._shell.stdin.write(message)
            case {"shown": int(count)}:
                self._unshown -= count
                self._caught_up.set()
            case _:
                self._shell.change_terminal_size(*_size_in(message))


@websocket_route
async def terminal(websocket: WebSocket) -> None:
    visitor, desktop_id = await visitor_of(websocket), id_in_path(websocket, "desktop_id")
    await websocket.accept()
    try:
        async with gateway_of(websocket).visit(visitor, desktop_id) as visit:
            with visit.allowance.counting(_TOO_MANY, MOST_TERMINALS):
                size = _size_in(await _receive(websocket))
                login = await guest_ssh.login_of(visit)
                with closing(await login.open_shell(*size)) as shell:
                    await _send(websocket, {"ready": True})
                    relay = _Relay(websocket, login, shell)
                    await until_first_ends(relay.to_browser(), relay.to_guest())
        await _send(websocket, {"exited": True})
    except BookablesError as error:
        await _send(websocket, {"problem": problem_of(error)})


async def _send(websocket: WebSocket, message: bytes | dict[str, Any]) -> None:
    send = websocket.send_bytes if isinstance(message, bytes) else websocket.send_json
    try:
        await send(message)  # type: ignore[arg-type]
    # This is raised if the browser has already closed the WebSocket.
    except RuntimeError:
        raise WebSocketDisconnect from None


async def _receive(websocket: WebSocket) -> Any:
    message = await websocket.receive()
    if message["type"] != "websocket.receive":
        raise WebSocketDisconnect
    if message.get("text") is None:
        return message["bytes"]
    try:
        return json.loads(message["text"][:100])
    except ValueError:
        raise _malformed() from None


def _size_in(message: Any) -> tuple[int, int]:
    match message:
        case {"size": [int(columns), int(rows)]} if columns > 0 and rows > 0:
            return min(columns, _MOST_CELLS), min(rows, _MOST_CELLS)
    raise _malformed()


def _malformed() -> Invalid:
    return Invalid({"message": _("The terminal's page sent a message that makes no sense.")})


routes = [WebSocketRoute("/desktops/{desktop_id:int}/terminal/socket", terminal)]
