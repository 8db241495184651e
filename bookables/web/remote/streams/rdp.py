"""Relays RDP between IronRDP in the browser and a desktop's guest."""

import asyncio
from http import HTTPStatus

from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from bookables.errors import BookablesError, Conflict, Invalid, Unreachable
from bookables.services.remote import rdcleanpath, rdp
from bookables.services.remote.gateway import GuestSilent
from bookables.web.remote.connections import (
    gateway_of,
    id_in_path,
    relay,
    visitor_of,
    websocket_route,
)
from bookables.web.remote.metered_websockets import meter_of

# IronRDP tells its page only a status, which templates/remote/rdp.html puts into words. The first
# row that fits is used.
_STATUSES = (
    (GuestSilent, HTTPStatus.SERVICE_UNAVAILABLE),
    (rdp.NoAnswer, HTTPStatus.GATEWAY_TIMEOUT),
    (rdp.NotRdp, HTTPStatus.BAD_GATEWAY),
    (rdp.NoTls, HTTPStatus.UPGRADE_REQUIRED),
    (Unreachable, HTTPStatus.INTERNAL_SERVER_ERROR),
    (Conflict, HTTPStatus.CONFLICT),
    (Invalid, HTTPStatus.BAD_REQUEST),
    (BookablesError, HTTPStatus.FORBIDDEN),
)


@websocket_route
async def remote_desktop(websocket: WebSocket) -> None:
    visitor, desktop_id = await visitor_of(websocket), id_in_path(websocket, "desktop_id")
    await websocket.accept()
    relaying = False
    try:
        request = await _read_request(websocket)
        async with (
            gateway_of(websocket).visit(visitor, desktop_id, linger=0) as visit,
            rdp.connect(visit, request) as server,
        ):
            # The client wants an address, though it uses none. The guest's is not given away.
            answer = rdcleanpath.answer(
                server.confirmation, server.certificate, f"0.0.0.0:{rdp.PORT}"
            )
            await websocket.send_bytes(answer)
            relaying = True
            # The clipboard can make a large message.
            with meter_of(websocket).sharing(visit.allowance):
                await relay(websocket, server.reader, server.writer, rdp.split_packets)
    except BookablesError as error:
        if not relaying:
            status = next(status for kind, status in _STATUSES if isinstance(error, kind))
            await websocket.send_bytes(rdcleanpath.refusal(status))
        raise


async def _read_request(websocket: WebSocket) -> bytes:
    try:
        message = await asyncio.wait_for(websocket.receive(), rdp.HANDSHAKE_SECONDS)
    except TimeoutError:
        raise Invalid({"request": "No request came."}) from None
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    return rdcleanpath.read_request(message.get("bytes") or b"")


routes = [WebSocketRoute("/desktops/{desktop_id:int}/rdp/socket", remote_desktop)]
