"""A whole class streams at once, while somebody uses the site's pages."""

import asyncio
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import aiohttp

from benchmarks.campus.serving import slowest_of_95
from benchmarks.gateway.guest_server import DUE, FRAMES_A_SECOND
from benchmarks.gateway.measuring import CLASS_SIZE, Bench, Figure, Route

SECONDS = 30
# A stream has fallen behind if a frame is later than this. A shortfall of 1% would exceed it.
LATEST_MS = 250
PAGE_MS = 100


def streams(bench: Bench) -> Iterator[Figure]:
    numbers = range(1, CLASS_SIZE + 1)
    direct = _stream_and_browse(bench, [bench.direct(number) for number in numbers])
    late, page = _stream_and_browse(bench, [bench.through_gateway(number) for number in numbers])
    name = f"{CLASS_SIZE} streams of 6 Mbit/s"
    yield Figure(
        f"{name}: the latest frame", "ms", direct[0], late, f"< {LATEST_MS} ms", late < LATEST_MS
    )
    yield Figure(
        f"{name}: My desktops, 95%", "ms", direct[1], page, f"< {PAGE_MS} ms", page < PAGE_MS
    )


def _stream_and_browse(bench: Bench, routes: list[Route]) -> tuple[float, float]:
    """Returns how late the latest frame was, and the 95th percentile of a page, in ms."""
    session, times = bench.visitor(1).session, []
    with ThreadPoolExecutor(1) as thread:
        watching = thread.submit(asyncio.run, _watch_all(routes))
        while not watching.done():
            began = time.perf_counter()
            session.get(bench.site.url, timeout=60).raise_for_status()
            times.append(time.perf_counter() - began)
            time.sleep(0.25)
    return 1000 * watching.result(), 1000 * slowest_of_95(times)


async def _watch_all(routes: list[Route]) -> float:
    return max(await asyncio.gather(*map(_watch, routes)))


async def _watch(route: Route) -> float:
    async with (
        aiohttp.ClientSession(headers=route.headers) as http,
        http.ws_connect(f"ws://{route.address}/video/{SECONDS}") as stream,
    ):
        delays = [time.monotonic() - DUE.unpack_from(frame.data)[0] async for frame in stream]
    assert len(delays) == SECONDS * FRAMES_A_SECOND, "A stream was cut short."
    return float(max(delays))
