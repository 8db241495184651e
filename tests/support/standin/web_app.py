"""A stand-in for any web app in a guest. It reports what it gets, and misbehaves on request."""

import asyncio
import hashlib
from collections import Counter

from aiohttp import WSMsgType, web

routes = web.RouteTableDef()
counts = Counter()
BLOCK = bytes(64 * 1024)


@routes.get("/counts")
async def show_counts(request):
    return web.json_response(counts)


@routes.route("*", "/echo{rest:.*}")
async def echo(request):
    digest = hashlib.sha256()
    async for chunk in request.content.iter_any():
        digest.update(chunk)
    counts["echo"] += 1
    seen = {
        "method": request.method,
        "path": request.raw_path,
        "headers": {name.lower(): value for name, value in request.headers.items()},
        "sha256": digest.hexdigest(),
        "peer": request.transport.get_extra_info("peername"),
    }
    return web.json_response(seen)


@routes.post("/raw")
async def raw(request):
    """Answers with the request's body, byte for byte, and hangs up."""
    request.transport.write(await request.read())
    request.transport.close()
    return web.Response()


@routes.route("*", "/silent")
async def silent(request):
    counts["silent"] += 1
    try:
        await asyncio.Event().wait()
    finally:
        counts["silent"] -= 1


@routes.get("/events")
async def events(request):
    """Sends one small event, which a buffer on the way would hold back, and stays open."""
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    await response.write(b"data: first\n\n")
    await asyncio.Event().wait()


@routes.get("/endless")
async def endless(request):
    response = web.StreamResponse()
    await response.prepare(request)
    while True:
        await response.write(BLOCK)
        counts["endless"] += len(BLOCK)
        await asyncio.sleep(0)


@routes.get("/socket")
async def socket(request):
    """Echoes messages. "close" closes it, and "flood" sends without end, and "begin" sends
    most of a 30 MiB message.
    """
    websocket = web.WebSocketResponse(protocols=["second"], max_msg_size=0)
    await websocket.prepare(request)
    counts["socket"] += 1
    async for message in websocket:
        if message.type is WSMsgType.BINARY:
            await websocket.send_bytes(message.data)
        elif message.data == "close":
            await websocket.close(code=4001, message=b"as asked")
        elif message.data == "begin":
            request.transport.write(b"\x82\x7f" + (30 * 2**20).to_bytes(8) + bytes(29 * 2**20))
        else:
            while message.data == "flood":
                await websocket.send_bytes(BLOCK)
                counts["flood"] += len(BLOCK)
                await asyncio.sleep(0)
            await websocket.send_str(message.data)
    counts[f"closed with {websocket.close_code}"] += 1
    return websocket


@routes.get("/{rest:.*}worker.js")
async def worker(request):
    return web.Response(content_type="text/javascript", headers={"Service-Worker-Allowed": "/"})


@routes.get("/{rest:.*}")
async def page(request):
    text = f"<h1>The test app at {request.path}</h1>"
    return web.Response(text=text, content_type="text/html", headers={"X-Frame-Options": "DENY"})


if __name__ == "__main__":
    app = web.Application()
    app.add_routes(routes)
    web.run_app(app, port=80, access_log=None, handler_cancellation=True)
