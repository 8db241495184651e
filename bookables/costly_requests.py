"""Limits how many costly requests one person has in progress, across all of a server's processes.

A costly request is one that can compute for seconds, such as a preview, an import or an export. The
code that begins such work calls `admit`. Each place is a lock on a file in the home, so the limit
holds while Redis is down, and a process that dies gives its places back.
"""

import fcntl
from typing import IO

from flask import g

from bookables.core.i18n import _
from bookables.errors import TooManyCostlyRequests
from bookables.settings import current_settings

MOST_AT_ONCE = 2


def charge_to(user_id: int) -> None:
    """Names the person who makes the current request. Commands and jobs name nobody."""
    g.costly_user_id = user_id


def admit() -> None:
    """Takes one of the person's places until `release`, or raises `TooManyCostlyRequests`.

    A request needs only one place, however often it calls this.
    """
    if "costly_user_id" not in g or "costly_place" in g:
        return
    folder = current_settings().home / "requests"
    folder.mkdir(exist_ok=True)
    for number in range(MOST_AT_ONCE):
        place = (folder / f"{g.costly_user_id}-{number}.lock").open("a")
        try:
            fcntl.flock(place, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            place.close()
        else:
            g.costly_place = place
            return
    raise TooManyCostlyRequests(
        _(
            "You already have %(most_at_once)s previews, imports or exports in progress, "
            "which is the limit. Try again when one has finished.",
            most_at_once=MOST_AT_ONCE,
        )
    )


def admit_stream() -> None:
    """Like `admit`, for a response that `stream_with_context` computes while it is being sent.

    Flask ends such a request twice: when its view returns, and when the stream is finished.
    """
    admit()
    g.costly_stream = True


def release(_error: BaseException | None = None) -> None:
    """Gives back the request's place, if it took one. Flask calls this as each request ends."""
    if g.pop("costly_stream", False):
        return
    place: IO[str] | None = g.pop("costly_place", None)
    if place:
        place.close()
