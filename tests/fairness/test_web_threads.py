"""Neither waiting writers nor one client can take all of a web process's threads."""

import asyncio
import re
import threading
from concurrent.futures import ThreadPoolExecutor

from bookables.web import thread_pools
from bookables.web.server import Site
from bookables.web.thread_pools import THREADS_PER_CLIENT, THREADS_PER_POOL, ThreadPools
from tests.support.filled import fill
from tests.support.locks import counting, write_lock_held
from tests.support.sites import campus


def run_on_own_thread(coroutine):
    """Playwright may already be running an event loop on the main thread, for other tests."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, coroutine).result()


async def ask(app, method, path, token=None):
    """Sends a request with no body to an ASGI application, and returns the status."""
    headers = [(b"host", b"localhost")]
    headers += [(b"authorization", f"Bearer {token}".encode())] if token else []
    scope = {"type": "http", "method": method, "path": path, "headers": headers}
    sent = []

    async def receive():
        return {"type": "http.request"}

    async def send(message):
        sent.append(message)

    await app(scope | {"query_string": b"", "http_version": "1.1"}, receive, send)
    return sent[0]["status"]


def test_reads_are_answered_while_more_writers_wait_than_there_are_threads(site):
    site.apply(campus(people=THREADS_PER_POOL))
    tokens = [site.token(f"u{n}") for n in range(1, THREADS_PER_POOL + 1)]
    app = Site(site.app)

    async def run():
        with write_lock_held(site):
            writes = asyncio.gather(*(ask(app, "POST", "/api/v1/me/feeds", t) for t in tokens * 2))
            reads = [ask(app, "GET", "/healthz"), ask(app, "GET", "/api/v1/bookings", tokens[0])]
            assert await asyncio.wait_for(asyncio.gather(*reads), 60) == [200, 200]
            assert not writes.done()
        assert set(await writes) == {201}

    run_on_own_thread(run())


def test_one_client_has_only_a_few_threads_and_its_other_requests_wait():
    release, entered = threading.Event(), []

    def slow_app(environ, start_response):
        if environ["PATH_INFO"] == "/slow":
            entered.append(1)
            release.wait()
        start_response("200 OK", [])
        return []

    app = ThreadPools(slow_app)

    async def run():
        flood = asyncio.gather(*(ask(app, "GET", "/slow", "greedy") for _ in range(32)))
        try:
            while len(entered) < THREADS_PER_CLIENT:
                await asyncio.sleep(0.01)
            assert await asyncio.wait_for(ask(app, "GET", "/", "modest"), 60) == 200
            assert len(entered) == THREADS_PER_CLIENT
        finally:
            release.set()
        assert await flood == [200] * 32

    run_on_own_thread(run())


def test_no_request_in_the_pool_of_readers_takes_the_write_lock(site):
    feed = fill(site)["feed"].removesuffix(".ics")
    client, token = site.pages("root").client, {"Authorization": f"Bearer {site.token('root')}"}
    values = {"name": "d1", "secret": feed}
    paths = [
        re.sub(r"<(?:[^>]*:)?(\w+)>", lambda found: values.get(found[1], "1"), rule.rule)
        for rule in site.app.url_map.iter_rules()
        if "GET" in rule.methods and rule.endpoint != "openapi.spec"
    ]
    writers = set()
    for path in paths:
        with counting(site) as counts:
            client.get(path, headers=token).close()
        if counts.locks:
            writers.add(path)

    assert f"/feeds/{feed}.ics" in writers
    assert [path for path in writers if not thread_pools.may_write("GET", path)] == []
