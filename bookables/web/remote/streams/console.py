"""Relays a desktop's VNC stream over a WebSocket."""

import asyncio
from contextlib import closing

from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket

from bookables.web.remote.connections import (
    gateway_of,
    id_in_path,
    relay,
    visitor_of,
    websocket_route,
)


@websocket_route
async def console(websocket: WebSocket) -> None:
    visitor, desktop_id = await visitor_of(websocket), id_in_path(websocket, "desktop_id")
    async with gateway_of(websocket).visit(visitor, desktop_id, teachers=True, linger=0) as visit:
        stream = await visit.open_console(guest_vnc="guest" in websocket.query_params)
        reader, writer = await asyncio.open_connection(sock=stream)
        with closing(writer):
            await websocket.accept()
            await relay(websocket, reader, writer)


routes = [WebSocketRoute("/desktops/{desktop_id:int}/console/socket", console)]
