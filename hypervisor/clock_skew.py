"""Compares another computer's clock with this one's, for `bookables doctor`."""

import time
from collections.abc import Callable

from hypervisor.helper.protocol import Finding

# Synchronised clocks differ by milliseconds. This leaves room for a computer that is busy.
TOLERANCE_SECONDS = 2
_FIX = "Synchronise both clocks, for example with chrony. `timedatectl` says which one is not."
_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60))


def check(subject: str, read: Callable[[], float]) -> Finding:
    """Returns a finding on the clock whose POSIX time `read` fetches.

    That clock was read at some moment during the call, so only a time outside the call counts as
    skew. A slow call can therefore hide a skew, but never invent one.
    """
    before, theirs, after = time.time(), read(), time.time()
    if theirs > after + TOLERANCE_SECONDS:
        return Finding(subject, f"It is {_length(theirs - after)} ahead of this server's.", _FIX)
    if theirs < before - TOLERANCE_SECONDS:
        return Finding(subject, f"It is {_length(before - theirs)} behind this server's.", _FIX)
    return Finding(subject, "It agrees with this server's.")


def _length(seconds: float) -> str:
    unit, size = next((each for each in _UNITS if seconds >= 2 * each[1]), ("seconds", 1))
    return f"{round(seconds / size)} {unit}"
