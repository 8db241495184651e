"""Passes a request or a WebSocket on to a guest's app. A slow side slows the other one down."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import aiohttp
from starlette import status
from starlette.requests import HTTPConnection, Request
from starlette.types import Send
from starlette.websockets import WebSocket, WebSocketDisconnect
from yarl import URL

from bookables.core.i18n import N_, _, translate
from bookables.errors import NotFound, Unreachable
from bookables.services.remote.app_client import GUEST_HOST, AppClient
from bookables.web.remote.app_proxy import headers
from bookables.web.remote.connections import closing_reason, until_first_ends
from bookables.web.remote.metered_websockets import meter_of

# An app must begin its answer this soon after the last part of the request.
ANSWER_SECONDS = 60
# A WebSocket's message is held whole. A notebook's picture is one message.
LARGEST_MESSAGE = 32 * 1024 * 1024
_HEARTBEAT_SECONDS = 60
_TOO_MUCH = N_("The desktop sent more large messages at once than the site can hold.")
_LOST = N_("The connection to the app was lost.")
# The other codes only describe how a connection was lost, and cannot be sent.
_CLOSING_CODES = {*range(1000, 1004), *range(1007, 1015), *range(3000, 5000)}


async def forward_request(request: Request, send: Send, client: AppClient, site_url: str) -> None:
    """Streams the request and its answer, until that ends or the browser goes away."""
    has_body = "transfer-encoding" in request.headers or (
        request.headers.get("content-length", "0") != "0"
    )
    body_sent, answered = asyncio.Event(), asyncio.Event()
    deadline = asyncio.timeout(ANSWER_SECONDS)

    async def body() -> AsyncIterator[bytes]:
        async for chunk in request.stream():
            if not (answered.is_set() or deadline.expired()):
                deadline.reschedule(asyncio.get_running_loop().time() + ANSWER_SECONDS)
            yield chunk
        body_sent.set()

    async def exchange() -> None:
        try:
            async with deadline:
                answer = await client.http.request(
                    request.method,
                    _guest_url(request),
                    headers=headers.for_guest(request, client, site_url),
                    data=body() if has_body else None,
                    allow_redirects=False,
                )
        finally:
            answered.set()
        async with answer:
            if not status.HTTP_200_OK <= answer.status < 600:
                raise aiohttp.ClientError
            shown = headers.for_browser(answer.raw_headers, client, site_url)
            await send({"type": "http.response.start", "status": answer.status, "headers": shown})
            async for chunk in answer.content.iter_any():
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body"})

    async def browser_leaves() -> None:
        if has_body:
            await body_sent.wait()
        while (await request.receive())["type"] != "http.disconnect":
            pass

    with client.explaining_failures():
        await until_first_ends(exchange(), browser_leaves())


async def forward_websocket(websocket: WebSocket, client: AppClient, site_url: str) -> None:
    """Copies messages both ways, and then tells each side why the other one closed."""
    with client.explaining_failures():
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                guest = await client.http.ws_connect(
                    _guest_url(websocket),
                    headers=headers.for_guest(websocket, client, site_url),
                    protocols=websocket.scope["subprotocols"],
                    max_msg_size=LARGEST_MESSAGE,
                    heartbeat=_HEARTBEAT_SECONDS,
                )
        except aiohttp.WSServerHandshakeError as error:
            raise Unreachable(_("%(app)s refused the WebSocket.", app=client.app.name)) from error
    browser_code, meter = status.WS_1001_GOING_AWAY, client.meter_for(guest)

    async def to_browser() -> None:
        with suppress(RuntimeError, WebSocketDisconnect):
            while True:
                message = await guest.receive()
                if message.type is aiohttp.WSMsgType.BINARY:
                    await websocket.send_bytes(message.data)
                elif message.type is aiohttp.WSMsgType.TEXT:
                    await websocket.send_text(message.data)
                elif message.type is aiohttp.WSMsgType.CLOSE:
                    reason = closing_reason(message.extra or "")
                    return await websocket.close(_sendable(message.data), reason)
                else:
                    reason = closing_reason(translate(_TOO_MUCH if meter.was_cut else _LOST))
                    return await websocket.close(status.WS_1011_INTERNAL_ERROR, reason)
                meter.passed_on(message.data)
                # It would otherwise stay in memory until the next message comes.
                del message

    async def to_guest() -> None:
        nonlocal browser_code
        while (message := await websocket.receive())["type"] == "websocket.receive":
            # If the guest has gone, `to_browser` still delivers its last messages, and says why.
            with suppress(OSError):
                if message.get("text") is None:
                    await guest.send_bytes(message["bytes"])
                else:
                    await guest.send_str(message["text"])
        browser_code = _sendable(message["code"])

    try:
        with meter.sharing(client.allowance), meter_of(websocket).sharing(client.allowance):
            await websocket.accept(guest.protocol)
            await until_first_ends(to_browser(), to_guest())
    finally:
        # A guest that has stopped reading would otherwise hold this up for good.
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await guest.close(code=browser_code)


def path_and_query(connection: HTTPConnection) -> str:
    """Returns the request's address on its host, exactly as the browser wrote it."""
    path, query = connection.scope["raw_path"], connection.scope["query_string"]
    if not path.startswith(b"/"):
        raise NotFound(_("There is nothing at this address."))
    return str((path + b"?" + query if query else path).decode("latin-1"))


def _guest_url(connection: HTTPConnection) -> URL:
    return URL(f"http://{GUEST_HOST}{path_and_query(connection)}", encoded=True)


def _sendable(code: int) -> int:
    return code if code in _CLOSING_CODES else status.WS_1000_NORMAL_CLOSURE
