"""Relays a desktop's VNC stream over a WebSocket.

The relay runs on the event loop, so an open console takes none of the threads that serve pages.
"""

import asyncio
import re
import secrets
from collections.abc import Awaitable, Callable, MutableMapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

from flask import Flask
from flask_login import current_user

from bookables.errors import BookablesError, Forbidden
from bookables.models.people import User
from bookables.services.desktops import console_viewers, consoles

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
T = TypeVar("T")

PATH = re.compile(r"/desktops/([0-9]{1,9})/console/socket")
RECHECK_SECONDS = 2
NORMAL_CLOSURE, POLICY_VIOLATION = 1000, 1008

# Opening a stream waits for a node. It has its own threads, so that it delays no access check.
_opening_threads = ThreadPoolExecutor(8, "console")


async def serve_console(app: Flask, scope: Message, receive: Receive, send: Send) -> None:
    """Relays one console until either side closes it, or the user loses access to it."""
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
    match = PATH.fullmatch(scope["path"])
    await receive()
    if match is None or not _same_origin(headers):
        await send({"type": "websocket.close"})
        return

    def call_as_user(service: Callable[[User, int], T]) -> T:
        with app.test_request_context(headers={"Cookie": headers.get("cookie", "")}):
            if not current_user.is_authenticated:
                raise Forbidden("Sign in first.")
            return service(current_user.user, int(match[1]))

    async def recheck_access() -> int:
        with suppress(BookablesError):
            while True:
                await asyncio.sleep(RECHECK_SECONDS)
                await asyncio.to_thread(call_as_user, consoles.get_screen)
        return POLICY_VIOLATION

    async def renew_viewer() -> int:
        with suppress(BookablesError):
            while True:
                await asyncio.to_thread(call_as_user, partial(console_viewers.record_viewer, visit))
                await asyncio.sleep(console_viewers.RENEW_SECONDS)
        return POLICY_VIOLATION

    def remove_viewer() -> None:
        with app.app_context():
            console_viewers.remove_viewer(visit)

    visit = secrets.token_hex(16)
    try:
        loop = asyncio.get_running_loop()
        opener = partial(consoles.open_stream, guest=scope["query_string"] == b"guest")
        stream = await loop.run_in_executor(_opening_threads, call_as_user, opener)
    except BookablesError:
        await send({"type": "websocket.close"})
        return
    reader, writer = await asyncio.open_connection(sock=stream)
    relay_tasks: list[asyncio.Task[int]] = []
    try:
        await send({"type": "websocket.accept"})
        relays = (_to_browser(reader, send), _to_desktop(receive, writer), recheck_access())
        relay_tasks = [asyncio.create_task(relay) for relay in (renew_viewer(), *relays)]
        code = await next(asyncio.as_completed(relay_tasks))
        with suppress(OSError, RuntimeError):
            await send({"type": "websocket.close", "code": code})
    finally:
        for relay_task in relay_tasks:
            relay_task.cancel()
        writer.close()
        await asyncio.to_thread(remove_viewer)


def _same_origin(headers: dict[str, str]) -> bool:
    """Tells whether one of this site's own pages opened the WebSocket.

    A browser sends this site's cookies with a WebSocket, whichever site opens it.
    """
    try:
        return urlsplit(headers.get("origin", "")).netloc == headers.get("host")
    except ValueError:
        return False


async def _to_browser(reader: asyncio.StreamReader, send: Send) -> int:
    with suppress(OSError, RuntimeError):
        while data := await reader.read(256 * 1024):
            await send({"type": "websocket.send", "bytes": data})
    return NORMAL_CLOSURE


async def _to_desktop(receive: Receive, writer: asyncio.StreamWriter) -> int:
    with suppress(OSError):
        while (message := await receive())["type"] == "websocket.receive":
            writer.write(message.get("bytes") or b"")
            await writer.drain()
    return NORMAL_CLOSURE
