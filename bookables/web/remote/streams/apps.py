"""Tells an app's page whether the app answers yet, and then gives it the address to enter by."""

from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from bookables.core.i18n import current_language
from bookables.errors import BookablesError
from bookables.services.remote import app_origins, app_tickets
from bookables.services.remote.app_client import open_app
from bookables.services.remote.app_origins import AppOrigin
from bookables.services.remote.app_tickets import AppSession
from bookables.web.base.error_responses import status_of
from bookables.web.remote.app_proxy.origins import ENTER_PATH
from bookables.web.remote.connections import gateway_of, id_in_path, require_own_page, visitor_of


async def ticket(request: Request) -> JSONResponse:
    try:
        return JSONResponse({"url": await _entry_url(request)})
    except BookablesError as error:
        return JSONResponse({"detail": str(error)}, status_of(error))


async def _entry_url(request: Request) -> str:
    require_own_page(request)
    gateway, site_url = gateway_of(request), request.headers.get("origin", "")
    settings, visitor = gateway.app.config["BOOKABLES"], await visitor_of(request)
    app_origins.require_usable_domain(settings, site_url)
    desktop_id, port = id_in_path(request, "desktop_id"), id_in_path(request, "port")
    watching = "watch" in request.query_params
    async with open_app(gateway, visitor, desktop_id, port, watching=watching) as client:
        origin = AppOrigin.of(client.guest, port, watching=watching)
        url = origin.url(settings, site_url)
        await client.probe(urlsplit(url).netloc)
    session = AppSession(visitor, site_url, current_language.get())
    issued = await gateway.write(lambda: app_tickets.issue(origin, session))
    return f"{url}{ENTER_PATH}?ticket={issued}"


routes = [Route("/desktops/{desktop_id:int}/apps/{port:int}/ticket", ticket, methods=["POST"])]
