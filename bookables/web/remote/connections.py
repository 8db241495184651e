"""What the routes that run on the event loop share: their visitor, and relaying a WebSocket.

A connection to a guest can last for hours, so those routes use Starlette and not Flask's threads.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from flask_login import current_user
from starlette import status
from starlette.requests import HTTPConnection
from starlette.websockets import WebSocket, WebSocketDisconnect

from bookables.core.i18n import _, current_language
from bookables.core.text import MAX_INTEGER
from bookables.errors import BookablesError, Forbidden
from bookables.services.remote.access import SignedIn
from bookables.services.remote.gateway import Gateway
from bookables.web.base.languages import language_of_request

CHUNK_BYTES = 256 * 1024
# A WebSocket's closing frame has room for a reason of this many bytes.
_LONGEST_REASON = 123

WebSocketView = Callable[[WebSocket], Awaitable[None]]


def gateway_of(connection: HTTPConnection) -> Gateway:
    gateway: Gateway = connection.scope["gateway"]
    return gateway


def id_in_path(connection: HTTPConnection, name: str) -> int:
    """Returns `{name:int}` from the path, capped at the largest integer that the database has."""
    return min(int(connection.path_params[name]), MAX_INTEGER)


async def visitor_of(connection: HTTPConnection) -> SignedIn:
    """Returns the sign-in that the request's cookie holds. Raises `Forbidden` without one.

    From then on, the request is answered in the language of that person's pages.
    """
    gateway = gateway_of(connection)

    def read_cookie() -> tuple[SignedIn | None, str]:
        headers = {name: connection.headers.get(name, "") for name in ("cookie", "accept-language")}
        scheme = "https" if connection.scope["scheme"] in ("https", "wss") else "http"
        with gateway.app.test_request_context(base_url=f"{scheme}://site", headers=headers):
            visitor = SignedIn(current_user.secret) if current_user.is_authenticated else None
            return visitor, language_of_request()

    visitor, language = await gateway.read(read_cookie)
    current_language.set(language)
    if visitor is None:
        raise Forbidden(_("Sign in first."))
    return visitor


def require_own_page(connection: HTTPConnection) -> None:
    """Refuses a request that a page of another origin sent.

    A browser sends this site's cookies with a WebSocket, whichever site opens it.
    """
    with suppress(ValueError):
        if urlsplit(connection.headers.get("origin", "")).netloc == connection.headers.get("host"):
            return
    raise Forbidden(_("Only this site's own pages may send this request."))


def is_from_own_page_or_person(connection: HTTPConnection) -> bool:
    """Tells whether a page of this origin sent the request, or the person typed its address.

    Cookies do not tell, because a browser sends them with the requests of sibling domains too.
    """
    return connection.headers.get("sec-fetch-site", "none") in ("same-origin", "none")


def closing_reason(text: str) -> str:
    """Shortens the text to what fits in a WebSocket's closing frame."""
    return text.encode()[:_LONGEST_REASON].decode(errors="ignore")


def websocket_route(route: WebSocketView) -> WebSocketView:
    """Decorates a route for the site's own pages. It closes the WebSocket when the route ends.

    A `BookablesError` becomes the reason for closing, which a page can read once it is accepted.
    """

    @wraps(route)
    async def guarded(websocket: WebSocket) -> None:
        code, reason = status.WS_1000_NORMAL_CLOSURE, ""
        try:
            require_own_page(websocket)
            await route(websocket)
        except BookablesError as error:
            code = status.WS_1008_POLICY_VIOLATION
            reason = closing_reason(str(error))
        except WebSocketDisconnect:
            return
        # The browser may have closed it already.
        with suppress(WebSocketDisconnect, RuntimeError):
            await websocket.close(code, reason)

    return guarded


async def until_first_ends(*work: Coroutine[Any, Any, None]) -> None:
    """Runs the coroutines side by side, and cancels the others as soon as one ends or raises."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        await next(asyncio.as_completed(tasks))
    finally:
        for task in tasks:
            task.cancel()


async def relay(
    websocket: WebSocket,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    split: Callable[[bytes], Iterable[bytes]] = lambda data: [data],
) -> None:
    """Copies bytes both ways until either side closes. A slow side slows the other one down.

    `split` divides what was read from the guest into WebSocket messages.
    """

    async def to_browser() -> None:
        with suppress(OSError, RuntimeError, WebSocketDisconnect):
            while data := await reader.read(CHUNK_BYTES):
                for message in split(data):
                    await websocket.send_bytes(message)

    async def to_guest() -> None:
        with suppress(OSError):
            while (message := await websocket.receive())["type"] == "websocket.receive":
                writer.write(message.get("bytes") or b"")
                await writer.drain()

    await until_first_ends(to_browser(), to_guest())
