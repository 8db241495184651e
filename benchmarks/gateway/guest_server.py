"""The web app that the benchmark runs in each guest."""

import asyncio
import os
import struct
import time

from aiohttp import web

PORT = 80
FRAMES_A_SECOND = 30
FRAME_BYTES = 6_000_000 // 8 // FRAMES_A_SECOND
# A frame begins with the time at which it was due. The guests share this computer's clock.
DUE = struct.Struct("d")

routes = web.RouteTableDef()


@routes.get("/")
async def page(request: web.Request) -> web.Response:
    return web.Response(body=bytes(2000))


@routes.get("/echo")
async def echo(request: web.Request) -> web.WebSocketResponse:
    websocket = web.WebSocketResponse(compress=False)
    await websocket.prepare(request)
    async for message in websocket:
        await websocket.send_bytes(message.data)
    return websocket


@routes.get("/video/{seconds}")
async def video(request: web.Request) -> web.WebSocketResponse:
    """Sends 6 Mbit/s on a fixed schedule, so that any delay on the way adds up."""
    websocket = web.WebSocketResponse(compress=False)
    await websocket.prepare(request)
    began, picture = time.monotonic(), os.urandom(FRAME_BYTES - DUE.size)
    for number in range(int(request.match_info["seconds"]) * FRAMES_A_SECOND):
        due = began + number / FRAMES_A_SECOND
        await asyncio.sleep(due - time.monotonic())
        await websocket.send_bytes(DUE.pack(due) + picture)
    return websocket


@routes.get("/flood")
async def flood(request: web.Request) -> web.WebSocketResponse:
    websocket = web.WebSocketResponse(compress=False)
    await websocket.prepare(request)
    while True:
        await websocket.send_bytes(bytes(FRAME_BYTES))
        await asyncio.sleep(0)


if __name__ == "__main__":
    app = web.Application()
    app.add_routes(routes)
    web.run_app(app, port=PORT, access_log=None, handler_cancellation=True)
