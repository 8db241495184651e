"""The time that the gateway adds to a message on an open stream, and to a warm request."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator

import aiohttp

from benchmarks.gateway.measuring import Bench, Figure, Route

WARM_UP, TIMES = 20, 500


def latency(bench: Bench) -> Iterator[Figure]:
    routes = (bench.direct(1), bench.through_gateway(1))
    for name, measure, limit in (
        ("Round trip on an open stream, median", _round_trip, 5),
        ("A warm HTTP request, median", _request, 20),
    ):
        direct, gateway = (asyncio.run(measure(route)) for route in routes)
        yield Figure(name, "ms", direct, gateway, f"adds < {limit} ms", gateway - direct < limit)


async def _round_trip(route: Route) -> float:
    async with (
        aiohttp.ClientSession(headers=route.headers) as http,
        http.ws_connect(f"ws://{route.address}/echo") as stream,
    ):

        async def exchange() -> None:
            await stream.send_bytes(bytes(64))
            assert await stream.receive_bytes() == bytes(64)

        return await _median_ms(exchange)


async def _request(route: Route) -> float:
    async with aiohttp.ClientSession(headers=route.headers, raise_for_status=True) as http:

        async def get() -> None:
            async with http.get(f"http://{route.address}/") as answer:
                await answer.read()

        return await _median_ms(get)


async def _median_ms(action: Callable[[], Awaitable[None]]) -> float:
    times = []
    for _ in range(WARM_UP + TIMES):
        began = time.perf_counter()
        await action()
        times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times[WARM_UP:])
