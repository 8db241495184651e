"""Answers at an app's origin: lets its visitor in, and keeps every other page and person out.

    site's page -> ENTER_PATH?ticket=... -> _ENTERED_PATH, with the cookie -> the app

A browser that comes without a valid cookie is sent to the site's page for the app, which begins
that again.
"""

import secrets
from contextlib import AbstractAsyncContextManager
from urllib.parse import quote, unquote

from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import Message, Receive, Scope, Send
from starlette.websockets import WebSocket

from bookables.core.i18n import _, current_language
from bookables.errors import BookablesError, Forbidden, NotFound, Unreachable
from bookables.services.remote import app_tickets
from bookables.services.remote.app_client import AppClient, open_app
from bookables.services.remote.app_origins import AppOrigin
from bookables.services.remote.app_tickets import AppSession
from bookables.web.base.error_responses import status_of
from bookables.web.base.forms import local_path
from bookables.web.remote.app_proxy import forwarding
from bookables.web.remote.app_proxy.headers import COOKIE, COOKIE_ATTRIBUTES, RETURN_COOKIE
from bookables.web.remote.connections import (
    gateway_of,
    is_from_own_page_or_person,
    require_own_page,
    websocket_route,
)

_OWN_FOLDER = "/.bookables/"
ENTER_PATH = f"{_OWN_FOLDER}enter"
_ENTERED_PATH = f"{_OWN_FOLDER}entered"
# This leaves time to sign in and to start the desktop.
_RETURN_SECONDS = 600
_RETRY_SECONDS = 3
_OWN_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'",
    "X-Content-Type-Options": "nosniff",
}


async def serve(label: str, scope: Scope, receive: Receive, send: Send) -> None:
    """Answers a request whose host name is this label under the apps domain."""
    scope["app_origin"] = origin = AppOrigin.read(label)
    scope["app_session"] = session = origin and _session_in_cookie(HTTPConnection(scope), origin)
    if session and session.language:
        current_language.set(session.language)
    if scope["type"] == "websocket":
        await _serve_websocket(WebSocket(scope, receive, send))
        return
    request, has_begun = Request(scope, receive), False

    async def send_and_note(message: Message) -> None:
        nonlocal has_begun
        has_begun = True
        await send(message)

    try:
        if scope["path"].startswith(_OWN_FOLDER):
            await (await _own_route(request))(scope, receive, send)
        else:
            _require_own_request(request)
            session = _session_of(request)
            async with _open(request, session) as client:
                await forwarding.forward_request(request, send_and_note, client, session.site_url)
    except BookablesError as error:
        # An answer that is left unfinished cuts the connection, so it cannot pass for a whole one.
        if not has_begun:
            await (await _refusal(request, error))(scope, receive, send)


@websocket_route
async def _serve_websocket(websocket: WebSocket) -> None:
    session = _session_of(websocket)
    async with _open(websocket, session) as client:
        await forwarding.forward_websocket(websocket, client, session.site_url)


def _origin_of(connection: HTTPConnection) -> AppOrigin:
    origin: AppOrigin | None = connection.scope["app_origin"]
    if origin is None:
        raise NotFound(_("No app has this address. This domain serves only desktops' web apps."))
    return origin


def _session_in_cookie(connection: HTTPConnection, origin: AppOrigin) -> AppSession | None:
    secret_key = gateway_of(connection).app.config["SECRET_KEY"]
    return app_tickets.session_in(connection.cookies.get(COOKIE, ""), origin, secret_key)


def _session_of(connection: HTTPConnection) -> AppSession:
    session: AppSession | None = connection.scope["app_session"]
    if _origin_of(connection) and session:
        return session
    raise Forbidden(_("Open this app from its desktop on the site."))


def _open(
    connection: HTTPConnection, session: AppSession
) -> AbstractAsyncContextManager[AppClient]:
    to = _origin_of(connection)
    gateway = gateway_of(connection)
    return open_app(gateway, session.visitor, to.desktop_id, to.port, watching=to.watching)


def _require_own_request(request: Request) -> None:
    """Refuses what the site must not send with the app's credentials."""
    if not is_from_own_page_or_person(request):
        raise Forbidden(_("Only this app's own pages may send this request."))
    if "sec-fetch-site" not in request.headers and "origin" in request.headers:
        require_own_page(request)
    if _origin_of(request).watching and request.method not in ("GET", "HEAD"):
        raise Forbidden(_("You can only watch this desktop."))
    # A service worker sees every request in its script's folder, so one at the top sees tickets.
    if "service-worker" in request.headers and request.scope["raw_path"].count(b"/") < 2:
        raise Forbidden(_("A service worker's script must be in a folder."))


async def _own_route(request: Request) -> Response:
    origin = _origin_of(request)
    if request.scope["path"] == ENTER_PATH:
        ticket = request.query_params.get("ticket", "")
        cookie = await gateway_of(request).write(lambda: app_tickets.redeem(origin, ticket))
        return _with_cookie(RedirectResponse(_ENTERED_PATH, 303, _OWN_HEADERS), COOKIE, cookie)
    if request.scope["path"] != _ENTERED_PATH:
        raise NotFound(_("There is nothing at this address."))
    if COOKIE not in request.cookies:
        text = _("Your browser refused the app's cookie. Allow it, or open the app in its own tab.")
        return _page(request, 403, _("This app cannot be shown"), text)
    # A page leads on, and not a redirect, so that the next request comes from the app's origin.
    # The fragment makes Selkies' client a viewer.
    path = local_path(unquote(request.cookies.get(RETURN_COOKIE, ""))) or "/"
    page = _entered_page(request, "/#shared" if origin.watching else path)
    return _with_cookie(page, RETURN_COOKIE, "", seconds=0)


async def _refusal(request: Request, error: BookablesError) -> Response:
    """Sends a tab to the site's page for the app, if that can help. Otherwise it says why not."""
    is_get = request.method == "GET"
    if isinstance(error, Unreachable):
        retry = str(_RETRY_SECONDS) if is_get and request.scope["path"] != ENTER_PATH else None
        text = " ".join([str(error), _("We keep trying.")]) if retry else str(error)
        return _page(request, 502, _("The app does not answer"), text, refresh=retry)
    origin: AppOrigin | None = request.scope["app_origin"]
    is_tab = is_get and request.headers.get("sec-fetch-dest") == "document"
    site_url = None
    if origin and is_tab and not origin.watching:
        site_url = await gateway_of(request).read(lambda: app_tickets.site_url_of(origin))
    if not (origin and site_url):
        return _page(request, status_of(error), _("This app cannot be shown"), str(error))
    site_page = f"{site_url}/desktops/{origin.desktop_id}/apps/{origin.port}?tab"
    if request.scope["path"].startswith(_OWN_FOLDER):
        return _page(
            request, status_of(error), _("This app cannot be shown"), str(error), site_page
        )
    response = RedirectResponse(site_page, 303, _OWN_HEADERS)
    # A link from another origin leads only to the app's first page, since any other could act.
    if is_from_own_page_or_person(request):
        path = quote(forwarding.path_and_query(request))
        return _with_cookie(response, RETURN_COOKIE, path, seconds=_RETURN_SECONDS)
    return response


def _page(
    request: Request,
    status: int,
    title: str,
    text: str,
    link: str | None = None,
    *,
    refresh: str | None = None,
) -> Response:
    html = _render(
        request, "remote/app_message.html", title=title, text=text, link=link, refresh=refresh
    )
    return HTMLResponse(html, status, _OWN_HEADERS)


def _entered_page(request: Request, path: str) -> Response:
    """Leads on to the path, unless the browser denies the app storage, and so would break it."""
    nonce = secrets.token_urlsafe()
    policy = f"{_OWN_HEADERS['Content-Security-Policy']}; script-src 'nonce-{nonce}'"
    headers = _OWN_HEADERS | {"Content-Security-Policy": policy}
    return HTMLResponse(
        _render(request, "remote/app_entered.html", path=path, nonce=nonce), headers=headers
    )


def _render(request: Request, template: str, **values: object) -> str:
    app = gateway_of(request).app
    # Flask-Babel translates a template only inside the app's context.
    with app.app_context():
        return app.jinja_env.get_template(template).render(values)


def _with_cookie(response: Response, name: str, value: str, seconds: int | None = None) -> Response:
    # Starlette can write a partitioned cookie only on Python 3.14 and later.
    lifetime = "" if seconds is None else f"; Max-Age={seconds}"
    cookie = f"{name}={value}; Path=/; HttpOnly; {COOKIE_ATTRIBUTES}{lifetime}"
    response.headers.append("Set-Cookie", cookie)
    return response
