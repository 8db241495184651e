"""Puts a `MessageMeter` in front of each WebSocket that a browser opens."""

from typing import Any

from starlette.types import Message, Receive, Scope
from starlette.websockets import WebSocket
from uvicorn.protocols.websockets.auto import AutoWebSocketsProtocol

from bookables.services.remote.allowances import MessageMeter


class MeteredWebSocket(MessageMeter):
    """The class for Uvicorn's `ws` setting. Uvicorn copies `app_state` into the request's scope."""

    def __init__(self, app_state: dict[str, Any], **options: Any) -> None:
        assert AutoWebSocketsProtocol
        super().__init__(AutoWebSocketsProtocol(app_state=app_state | {"meter": self}, **options))


def meter_of(websocket: WebSocket) -> MessageMeter:
    meter: MessageMeter = websocket.state.meter
    return meter


def reporting_to_meter(scope: Scope, receive: Receive) -> Receive:
    """A route has passed a message on by the time that it asks for the next one."""
    last: Message = {}

    async def receive_next() -> Message:
        nonlocal last
        if last.get("type") == "websocket.receive":
            scope["state"]["meter"].passed_on(last.get("text") or last.get("bytes") or b"")
            # The route may still refer to the message, which would keep its content in memory.
            last.clear()
        last = await receive()
        return last

    return receive_next
