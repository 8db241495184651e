"""The site's HTTP client for a guest's web app. It signs in for the visitor."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from weakref import WeakSet

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError

from bookables.core.i18n import _
from bookables.core.web_apps import AppKind, WebApp, app_on_port
from bookables.errors import Conflict, Forbidden, NotFound, Unreachable
from bookables.services.remote.access import Guest, Visitor
from bookables.services.remote.allowances import Allowance, MessageMeter
from bookables.services.remote.gateway import LINGER_SECONDS, Gateway, GuestSilent, Visit

# Every connection goes through the visit, so this name is never looked up.
GUEST_HOST = "guest"
PROBE_SECONDS = 10
# An answer that has begun may pause for this long, as a stream of events does.
IDLE_SECONDS = 3600
# Further requests wait their turn.
MOST_CONNECTIONS = 64
# A student is told that a teacher is watching for as long as the visit lasts.
_WATCHING_LINGER_SECONDS = 3
_LONGEST_HEADER = 16 * 1024
_STARTING = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT)


@dataclass(frozen=True)
class AppClient:
    guest: Guest
    app: WebApp
    http: aiohttp.ClientSession
    # The Authorization header to send, or None if the app has its own sign-in.
    authorization: str | None
    allowance: Allowance

    def meter_for(self, websocket: aiohttp.ClientWebSocketResponse) -> MessageMeter:
        """Begins to measure a WebSocket that `http` has just opened."""
        assert isinstance(self.http.connector, _GuestConnector)
        stream = websocket.get_extra_info("socket")
        for transport in self.http.connector.transports:
            if stream and transport.get_extra_info("socket") is stream:
                return MessageMeter.attached_to(transport)
        # The guest has closed it already, so nothing more can arrive.
        return MessageMeter(asyncio.Protocol())

    async def probe(self, host: str) -> None:
        """Returns if the app answers at this host name. Raises `Unreachable` while it does not."""
        headers = {"Host": host} | (
            {"Authorization": self.authorization} if self.authorization else {}
        )
        with self.explaining_failures():
            async with (
                asyncio.timeout(PROBE_SECONDS),
                self.http.get(
                    f"http://{GUEST_HOST}/", headers=headers, allow_redirects=False
                ) as answer,
            ):
                status = answer.status
        if status in _STARTING:
            raise GuestSilent(
                _(
                    "%(app)s answers that it is not ready (HTTP %(status)s).",
                    app=self.app.name,
                    status=status,
                )
            )
        if self.authorization and status == HTTPStatus.UNAUTHORIZED:
            raise Unreachable(
                _("%(app)s refuses the password that the site has for it.", app=self.app.name)
            )

    @contextmanager
    def explaining_failures(self) -> Iterator[None]:
        """Turns the errors of a silent or faulty app into ones that its user can read."""
        name = self.app.name
        try:
            yield
        except TimeoutError:
            raise GuestSilent(_("%(app)s took too long to answer.", app=name)) from None
        except (aiohttp.ClientConnectionError, ConnectionError) as error:
            raise GuestSilent(
                _("%(app)s closed the connection without an answer.", app=name)
            ) from error
        except (aiohttp.ClientError, HttpProcessingError) as error:
            raise Unreachable(_("The answer of %(app)s is not valid HTTP.", app=name)) from error


@asynccontextmanager
async def open_app(
    gateway: Gateway, visitor: Visitor, desktop_id: int, port: int, *, watching: bool
) -> AsyncIterator[AppClient]:
    """Runs the block for as long as the visitor may use the app, or with `watching` may watch."""
    linger = _WATCHING_LINGER_SECONDS if watching else LINGER_SECONDS
    async with gateway.visit(visitor, desktop_id, teachers=watching, linger=linger) as visit:
        guest = visit.guest
        app = app_on_port(guest.apps, port)
        if app is None:
            raise NotFound(_("The desktop has no such app."))
        authorization = _authorization(guest, app, watching)
        http = await visit.keep(("web app", port), lambda: _new_session(visit, port))
        yield AppClient(guest, app, http, authorization, visit.allowance)


def _authorization(guest: Guest, app: WebApp, watching: bool) -> str | None:
    if watching and app.kind is not AppKind.SELKIES:
        raise Forbidden(_("Only a streamed desktop can be watched."))
    if app.kind is AppKind.WEB:
        return None
    if guest.secrets is None:
        raise Conflict(
            _("The site's secret key has changed, so it cannot sign in to this desktop.")
        )
    if app.kind is AppKind.JUPYTER:
        return f"token {guest.secrets.app_token}"
    password = guest.secrets.viewer_token if watching else guest.secrets.app_token
    return aiohttp.encode_basic_auth(guest.account, password)


def _new_session(visit: Visit, port: int) -> aiohttp.ClientSession:
    """Returns a client that keeps connections open, and leaves bodies and cookies as they are."""
    return aiohttp.ClientSession(
        connector=_GuestConnector(visit, port),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        timeout=aiohttp.ClientTimeout(sock_read=IDLE_SECONDS),
        max_line_size=_LONGEST_HEADER,
        max_field_size=_LONGEST_HEADER,
    )


class _GuestConnector(aiohttp.BaseConnector):
    """Connects to one port of one guest, whatever address a request or a redirect names."""

    def __init__(self, visit: Visit, port: int) -> None:
        super().__init__(limit=MOST_CONNECTIONS)
        self._visit, self._port = visit, port
        self.transports = WeakSet[asyncio.Transport]()

    # aiohttp's manual names this as the method that a new kind of connector overrides. Its own
    # connectors cannot take a socket that is connected already.
    async def _create_connection(self, *_args: Any, **_options: Any) -> ResponseHandler:
        loop = asyncio.get_running_loop()
        stream = await self._visit.connect(self._port)
        protocol = ResponseHandler(loop)
        transport, _protocol = await loop.create_connection(lambda: protocol, sock=stream)
        self.transports.add(transport)
        return protocol
