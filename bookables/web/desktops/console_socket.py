"""Relays a desktop's VNC stream over a WebSocket. Asynchronous, so that pages never wait on it."""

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

# Opening waits on a host. Its own threads keep that from delaying the checks of access.
_openers = ThreadPoolExecutor(8, "console")


async def serve_console(app: Flask, scope: Message, receive: Receive, send: Send) -> None:
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
    match = PATH.fullmatch(scope["path"])
    await receive()
    if match is None or not _same_origin(headers):
        await send({"type": "websocket.close"})
        return

    def as_visitor(service: Callable[[User, int], T]) -> T:
        with app.test_request_context(headers={"Cookie": headers.get("cookie", "")}):
            if not current_user.is_authenticated:
                raise Forbidden("Sign in first.")
            return service(current_user.user, int(match[1]))

    async def watch_access() -> int:
        with suppress(BookablesError):
            while True:
                await asyncio.sleep(RECHECK_SECONDS)
                await asyncio.to_thread(as_visitor, consoles.get_screen)
        return POLICY_VIOLATION

    async def be_seen() -> int:
        with suppress(BookablesError):
            while True:
                await asyncio.to_thread(as_visitor, partial(console_viewers.stay, visit))
                await asyncio.sleep(console_viewers.RENEW_SECONDS)
        return POLICY_VIOLATION

    def leave() -> None:
        with app.app_context():
            console_viewers.leave(visit)

    visit = secrets.token_hex(16)
    try:
        loop = asyncio.get_running_loop()
        opener = partial(consoles.open_stream, guest=scope["query_string"] == b"guest")
        stream = await loop.run_in_executor(_openers, as_visitor, opener)
    except BookablesError:
        await send({"type": "websocket.close"})
        return
    reader, writer = await asyncio.open_connection(sock=stream)
    jobs: list[asyncio.Task[int]] = []
    try:
        await send({"type": "websocket.accept"})
        relays = (_to_browser(reader, send), _to_desktop(receive, writer), watch_access())
        jobs = [asyncio.create_task(relay) for relay in (be_seen(), *relays)]
        code = await next(asyncio.as_completed(jobs))
        with suppress(OSError, RuntimeError):
            await send({"type": "websocket.close", "code": code})
    finally:
        for job in jobs:
            job.cancel()
        writer.close()
        await asyncio.to_thread(leave)


def _same_origin(headers: dict[str, str]) -> bool:
    """A browser sends its cookies with a WebSocket that any site opens."""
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
