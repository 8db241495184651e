"""Runs the site under Gunicorn, with Flask in threads and the streams on an event loop."""

import asyncio
import gc
from collections.abc import Iterable
from contextvars import Context
from typing import Any, ClassVar

import uvicorn
from flask import Flask
from gunicorn.app.base import BaseApplication
from sqlalchemy.orm import configure_mappers
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.routing import Router
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocketClose
from uvicorn_worker import UvicornWorker

from bookables.core.i18n import ENGLISH, _, current_language
from bookables.memory import MemoryTrimmer
from bookables.services.remote import app_origins
from bookables.services.remote.gateway import Gateway
from bookables.settings import Settings
from bookables.web import create_app, modules_in
from bookables.web.base.languages import browser_language
from bookables.web.remote.app_proxy import origins
from bookables.web.remote.metered_websockets import MeteredWebSocket, reporting_to_meter
from bookables.web.thread_pools import ThreadPools

TICK_SECONDS = 0.5


class _SlowTickServer(uvicorn.Server):
    async def main_loop(self) -> None:
        """Wakes twice a second to update the Date header, and to see whether it must stop.

        Uvicorn's own loop wakes ten times a second, which is a fifth of an idle site's work.
        """
        memory = MemoryTrimmer()
        while not await self.on_tick(0):
            memory.trim_if_due()
            await asyncio.sleep(TICK_SECONDS)


class Worker(UvicornWorker):  # type: ignore[misc]
    """Gunicorn's worker class. Each worker process runs one Uvicorn server."""

    CONFIG_KWARGS: ClassVar[dict[str, Any]] = {
        "lifespan": "off",
        "server_header": False,
        "ws": MeteredWebSocket,
        # VNC data is already compressed.
        "ws_per_message_deflate": False,
        # Jupyter takes messages of up to 10 MiB from a browser, and Selkies of up to 8. The
        # meter holds the other WebSockets to far less.
        "ws_max_size": 16 * 1024 * 1024,
    }

    def run(self) -> None:
        self.config.app = self.wsgi
        _SlowTickServer(self.config).run(self.sockets)


class Site:
    """The ASGI application. It serves web apps and streams itself, and gives all else to Flask."""

    def __init__(self, app: Flask) -> None:
        self._app = app
        self._settings: Settings = app.config["BOOKABLES"]
        self._gateway = Gateway(app)
        self._pages = ThreadPools(self._wsgi)
        routes = [route for module in modules_in("streams") for route in module.routes]
        self._router = Router(routes, redirect_slashes=False, default=self._serve_page)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Each request starts with an empty context. Reading a large body leaves that request's
        # context variables on its connection, so the next request on the connection would
        # otherwise inherit Flask's context, and with it the signed-in person.
        await asyncio.create_task(self._serve(scope, receive, send), context=Context())

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["gateway"] = self._gateway
        if scope["type"] == "websocket":
            receive = reporting_to_meter(scope, receive)
        headers = Headers(scope=scope)
        current_language.set(browser_language(headers.get("accept-language")))
        label = app_origins.label_in(self._settings, headers.get("host", ""))
        if label is not None:
            await origins.serve(label, scope, receive, send)
        elif self._settings.apps_domain and _is_from_sibling(scope, headers):
            refusal = PlainTextResponse(_("Only this site's own pages may send this request."), 403)
            await refusal(scope, receive, send)
        else:
            await self._router(scope, receive, send)

    async def _serve_page(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Flask chooses the language of its own requests.
        current_language.set(ENGLISH)
        serve = WebSocketClose() if scope["type"] == "websocket" else self._pages
        await serve(scope, receive, send)

    def _wsgi(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        # A chunked body has no length, and Werkzeug reads it only if this flag is set.
        if "CONTENT_LENGTH" not in environ:
            environ["wsgi.input_terminated"] = True
        return self._app(environ, start_response)


def _is_from_sibling(scope: Scope, headers: Headers) -> bool:
    """Tells whether a page on a sibling domain does more than link to the site.

    That can be a guest's page, and a browser sends the site's cookie with all of its requests.
    """
    is_link = scope.get("method") == "GET" and headers.get("sec-fetch-dest") == "document"
    return scope["type"] == "http" and headers.get("sec-fetch-site") == "same-site" and not is_link


def run_server(settings: Settings, descriptor: int, processes: int) -> None:
    """Serves on the listening socket with this file descriptor, until it is told to stop."""
    site = Site(create_app(settings))
    configure_mappers()
    # The garbage collector never writes to frozen objects, so forked workers go on sharing them.
    gc.freeze()
    options = {
        "bind": f"fd://{descriptor}",
        "workers": processes,
        "worker_class": Worker,
        "preload_app": True,
        "loglevel": "warning",
        "graceful_timeout": 4,
        "keepalive": 75,
        "forwarded_allow_ips": settings.trusted_proxies,
        # Two sites run by the same system user would otherwise share Gunicorn's control socket.
        "control_socket_disable": True,
    }

    class Server(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            for name in options.keys() & self.cfg.settings.keys():
                self.cfg.set(name, options[name])

        def load(self) -> Site:
            return site

    Server().run()
