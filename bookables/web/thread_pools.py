"""Shares a web process's threads, so that neither one client nor waiting writers can take them all.

Requests that may write run in one pool of threads, and all others in a second. So pages and health
checks are served however many writers are waiting for the write lock. In each pool, one client has
only a few threads at a time. Its further requests wait on the event loop, where they cost nothing.
"""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any
from weakref import WeakValueDictionary

from a2wsgi import WSGIMiddleware
from starlette.types import Receive, Scope, Send

THREADS_PER_POOL = 8
# This is one more than a person's costly requests, so that their other requests are still answered.
THREADS_PER_CLIENT = 3
# These are the endings of the few paths where a GET can write: a calendar feed numbers its changes,
# an .rdp file checks its reader in, the return from a campus sign-in opens a session, and the
# export of a person's data is logged.
_WRITING_GETS = (".ics", ".rdp", "/sso/callback", "/personal-data")

WsgiApp = Callable[[dict[str, Any], Any], Iterable[bytes]]


def may_write(method: str, path: str) -> bool:
    return method not in ("GET", "HEAD") or path.endswith(_WRITING_GETS)


class ThreadPools:
    """An ASGI application that runs each request of a WSGI application in the right pool."""

    def __init__(self, app: WsgiApp) -> None:
        self._readers, self._writers = _Pool(app), _Pool(app)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        pool = self._writers if may_write(scope["method"], scope["path"]) else self._readers
        await pool.serve(scope, receive, send)


class _Pool:
    def __init__(self, app: WsgiApp) -> None:
        self._run: Any = WSGIMiddleware(app, workers=THREADS_PER_POOL)  # type: ignore[arg-type]
        # A client is known by its token or its cookies, and is forgotten after its last request.
        self._clients = WeakValueDictionary[bytes, asyncio.Semaphore]()

    async def serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        client = headers.get(b"authorization") or headers.get(b"cookie")
        threads = asyncio.Semaphore(THREADS_PER_CLIENT)
        async with self._clients.setdefault(client, threads) if client else nullcontext():
            await self._run(scope, receive, send)
