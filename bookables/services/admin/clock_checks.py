"""Compares this server's clock with those of the database, Redis and the site's other servers."""

import socket
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from redis import RedisError
from sqlalchemy import extract, func, select

from bookables import broker
from bookables.db import db
from bookables.services.base import server_clocks
from bookables.services.base.site import get_site
from hypervisor import clock_skew
from hypervisor.helper.protocol import Finding

_REDIS_SECONDS = 5


def check() -> Iterator[Finding]:
    # SQLite runs inside this process, and so has no clock of its own.
    if db.engine.dialect.name == "postgresql":
        yield clock_skew.check("clock of the database", _database_time)
    site_key = get_site().key
    # That Redis does not answer is a finding of its own.
    with suppress(RedisError):
        for server in server_clocks.servers(site_key):
            if server != socket.gethostname():
                with suppress(KeyError):
                    read = partial(server_clocks.time_on, site_key, server)
                    yield clock_skew.check(f"clock of {server}", read)
        yield clock_skew.check("clock of Redis", _redis_time)


def _database_time() -> float:
    # Unlike `now()`, this is not the time at which the transaction began.
    return float(db.session.scalars(select(extract("epoch", func.clock_timestamp()))).one())


def _redis_time() -> float:
    seconds, microseconds = broker.connect(_REDIS_SECONDS).time()
    return float(seconds + microseconds / 1_000_000)
