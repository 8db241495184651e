"""What the routes that move files share: their guard, their errors, and streaming both ways."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import parse_qsl, quote

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from bookables.core.file_names import MAX_PATH_BYTES, portable
from bookables.core.i18n import _, format_number
from bookables.errors import BookablesError, Conflict, Forbidden, Invalid
from bookables.services.remote import archives
from bookables.services.remote.gateway import GuestSilent
from bookables.services.remote.guest_files import DiskFull, NameTaken
from bookables.services.remote.guest_ssh import BadAnswer, KeyRefused
from bookables.web.base.error_responses import status_of
from bookables.web.remote.connections import is_from_own_page_or_person, require_own_page

# An upload is given up when its sender has sent nothing for this long.
STALL_SECONDS = 120
# Whatever a guest's file holds, no browser may run it or let another origin's page embed it.
_HEADERS = [
    (b"content-security-policy", b"default-src 'none'; sandbox"),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]
_CODES = {
    GuestSilent: "silent",
    KeyRefused: "key_refused",
    BadAnswer: "bad_answer",
    NameTaken: "name_taken",
    DiskFull: "disk_full",
}


class FileRoute:
    """Decorates a route that only the site's own pages may use. Errors become problem documents.

    The route returns its response, or None after it has used `send_attachment`.
    """

    def __init__(self, route: Callable[[Request], Awaitable[Response | None]]) -> None:
        self._route = route

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = False

        async def send_with_headers(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started, message["headers"] = True, [*message["headers"], *_HEADERS]
            await send(message)

        scope["send"] = send_with_headers
        request = Request(scope, receive)
        try:
            _require_own_origin(request)
            response = await self._route(request)
        except ClientDisconnect:
            return
        except BookablesError as error:
            # Leaving the response unfinished closes the connection, so the download fails.
            if started:
                return
            problem = problem_of(error)
            response = JSONResponse(problem, problem["status"], None, "application/problem+json")
        if response:
            await response(scope, receive, send_with_headers)


def problem_of(error: BookablesError) -> dict[str, Any]:
    """Describes an error for a page's script, which tells some kinds apart by `code`."""
    status = status_of(error)
    detail = " ".join(error.fields.values()) if isinstance(error, Invalid) else str(error)
    return {"status": status, "detail": detail, "code": _CODES.get(type(error), "error")}


def bytes_in_query(request: Request, name: str) -> bytes:
    """Returns a parameter as the bytes that were sent, since a guest's names need not be UTF-8."""
    query = dict(parse_qsl(request.scope["query_string"].decode("latin-1"), encoding="latin-1"))
    value: bytes = query.get(name, "").encode("latin-1")
    if b"\0" in value or len(value) > MAX_PATH_BYTES:
        raise Invalid(
            {
                name: _(
                    "A path can have at most %(most)s bytes, and no NUL.",
                    most=format_number(MAX_PATH_BYTES),
                )
            }
        )
    return value


def size_of(request: Request) -> int:
    """Returns the size of an upload. A request that only checks gives it as `size`."""
    text = request.query_params.get("size") if only_checks(request) else None
    text = text or request.headers.get("content-length", "")
    if not (text.isascii() and text.isdigit() and len(text) < 20):
        raise Invalid({"size": _("Give the file's size in Content-Length.")})
    return int(text)


def only_checks(request: Request) -> bool:
    """Tells whether the page only asks if the transfer would be refused.

    A browser shows an upload's answer only after sending it all, and a download's answer never.
    """
    return "check" in request.query_params


async def body_of(request: Request) -> AsyncIterator[bytes]:
    chunks = request.stream()
    while True:
        try:
            async with asyncio.timeout(STALL_SECONDS):
                chunk = await anext(chunks, None)
        except TimeoutError:
            raise Conflict(_("Nothing arrived for %(seconds)s s.", seconds=STALL_SECONDS)) from None
        if chunk is None:
            return
        yield chunk


async def send_attachment(
    request: Request,
    name: bytes,
    write: Callable[[archives.Send], Awaitable[None]],
    size: int | None = None,
    more_headers: Mapping[str, str] | None = None,
) -> None:
    """Answers with what `write` sends. It waits for a slow reader, and stops when that has gone."""
    send: Send = request.scope["send"]
    headers = {
        "content-type": "application/octet-stream",
        "content-disposition": f"attachment; filename*=UTF-8''{quote(portable(name), safe='')}",
        # Otherwise nginx would copy the whole download to its disk for a slow reader.
        "x-accel-buffering": "no",
    } | ({} if size is None else {"content-length": str(size)})
    headers |= more_headers or {}
    status = 206 if "content-range" in headers else 200
    raw = [(header.encode(), value.encode()) for header, value in headers.items()]

    async def send_part(data: bytes) -> None:
        await send({"type": "http.response.body", "body": data, "more_body": True})

    await send({"type": "http.response.start", "status": status, "headers": raw})
    if request.method != "HEAD":
        async with _while_connected(request):
            await write(send_part)
    await send({"type": "http.response.body"})


@asynccontextmanager
async def _while_connected(request: Request) -> AsyncIterator[None]:
    """Cancels the block when the reader has gone. Sending alone would never notice."""

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        block.reschedule(0)

    try:
        async with asyncio.timeout(None) as block:
            watching = asyncio.create_task(watch())
            try:
                yield
            finally:
                watching.cancel()
    except TimeoutError:
        raise ClientDisconnect from None


def _require_own_origin(request: Request) -> None:
    """The site's cookie also comes with requests from its sibling domains, such as a web app's."""
    if request.method not in ("GET", "HEAD"):
        require_own_page(request)
    # A browser gives a GET no Origin.
    elif not is_from_own_page_or_person(request):
        raise Forbidden(_("Only this site's own pages may send this request."))
