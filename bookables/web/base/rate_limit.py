"""Limits each person's requests a minute, across all web processes."""

import time
from contextlib import suppress

from redis import RedisError
from werkzeug.exceptions import TooManyRequests

from bookables import broker, costly_requests
from bookables.core.i18n import _, format_number
from bookables.models.people import User
from bookables.services.base.site import get_site
from bookables.settings import current_settings


def count_request(user: User) -> None:
    """Counts one request, and raises if the user is over their limit for this minute.

    While Redis is down there is no limit, since pages must still load. Any costly work that the
    request goes on to do is charged to the user too.
    """
    costly_requests.charge_to(user.id)
    limit, count = current_settings().requests_per_minute, 0
    minute, second = divmod(int(time.time()), 60)
    key = f"{broker.queue_name(get_site().key)}:requests:{user.id}:{minute}"
    with suppress(RedisError):
        pipeline = broker.connect(broker.SHORT_TIMEOUT_SECONDS).pipeline()
        pipeline.incr(key)
        pipeline.expire(key, 120)
        count = pipeline.execute()[0]
    if count > limit:
        wait = 60 - second
        message = _(
            "That is more than %(limit)s requests in a minute. Try again in %(wait)s s.",
            limit=format_number(limit),
            wait=wait,
        )
        raise TooManyRequests(message, retry_after=wait)
