"""The connection to Redis, which carries jobs and wakes the scheduler.

Nothing in Redis has to last: it may be emptied at any moment.
"""

from contextlib import suppress
from functools import cache

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from bookables.errors import SetupError
from bookables.settings import current_settings

# A page never waits longer than this for Redis.
SHORT_TIMEOUT_SECONDS = 0.25


def connect(timeout: float | None) -> Redis:
    """Returns this process's client. `timeout` is in seconds, and None waits without a limit."""
    return _client(current_settings().redis_url, timeout)


def is_reachable() -> bool:
    """Whether Redis answers a ping promptly."""
    try:
        return bool(connect(SHORT_TIMEOUT_SECONDS).ping())
    except RedisError:
        return False


def queue_name(site_key: str) -> str:
    return f"bookables-{site_key}"


def wake_scheduler(site_key: str) -> None:
    """Tells the scheduler that a task is due.

    A failure is ignored, because the scheduler also polls the database every second.
    """
    with suppress(RedisError):
        key = _wake_key(site_key)
        pipeline = connect(SHORT_TIMEOUT_SECONDS).pipeline()
        pipeline.lpush(key, 1)
        pipeline.ltrim(key, 0, 0)
        pipeline.execute()


def wait_for_wake(site_key: str, seconds: float) -> None:
    """Blocks until `wake_scheduler` is called, or the time is up."""
    connect(seconds // 1 + 5).blpop([_wake_key(site_key)], timeout=max(seconds, 0.01))


def _wake_key(site_key: str) -> str:
    return f"{queue_name(site_key)}:wake"


@cache
def _client(url: str, timeout: float | None) -> Redis:
    try:
        return Redis.from_url(
            url,
            socket_timeout=timeout,
            socket_connect_timeout=timeout or 5,
            retry=Retry(NoBackoff(), 1),
        )
    except ValueError as error:
        raise SetupError(f"BOOKABLES_REDIS_URL is not usable: {error}") from error
