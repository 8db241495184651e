"""Lets `doctor` read the clocks of the servers that run the site's scheduler and workers.

Each of them stores its time in Redis, under a key that expires after a fixed while. The key's time
to live then tells how long ago that was, without relying on any other server's clock.
"""

import socket
import time
from contextlib import suppress

from redis import RedisError

from bookables import broker

_LIFETIME_MS = 60_000
_RENEW_SECONDS = 20
_READ_SECONDS = 5


class ClockReporter:
    """Keeps this server's time in Redis."""

    def __init__(self, site_key: str) -> None:
        self._site_key = site_key
        self._due = time.monotonic()

    def report_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _RENEW_SECONDS
            with suppress(RedisError):
                report(self._site_key, socket.gethostname(), time.time())


def report(site_key: str, server: str, moment: float) -> None:
    redis = broker.connect(broker.SHORT_TIMEOUT_SECONDS)
    redis.set(_prefix(site_key) + server, moment, px=_LIFETIME_MS)


def servers(site_key: str) -> list[str]:
    """Returns the names of the servers that have reported their time lately."""
    prefix = _prefix(site_key)
    keys = broker.connect(_READ_SECONDS).scan_iter(f"{prefix}*", count=1000)
    return sorted({key.decode().removeprefix(prefix) for key in keys})


def time_on(site_key: str, server: str) -> float:
    """Returns the present POSIX time on a server. Raises `KeyError` if its report has expired."""
    key = _prefix(site_key) + server
    together = broker.connect(_READ_SECONDS).pipeline()
    together.get(key)
    together.pttl(key)
    moment, left_ms = together.execute()
    if moment is None:
        raise KeyError(server)
    return float(moment) + (_LIFETIME_MS - int(left_ms)) / 1000


def _prefix(site_key: str) -> str:
    return f"{broker.queue_name(site_key)}:clock:"
