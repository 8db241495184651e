"""The site's time, which is the real time except in tests.

A test moves the time of all processes together, through the file that BOOKABLES_CLOCK_FILE names.
The file holds the seconds to add. A real moment may follow, since which the clock runs slowly.
"""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bookables.settings import Settings, current_settings

# A test's slow clock runs this many times slower than real time. It must not stand still, because a
# task is known to have been brought forward only by a change in its `run_at`.
SLOWDOWN = 200


def now() -> datetime:
    return now_for(current_settings())


def now_for(settings: Settings) -> datetime:
    """The site's time, for code that runs without an application context."""
    if settings.clock_file is None:
        return real_now()
    seconds, _, since = _read(settings.clock_file).strip().partition(" ")
    moment = datetime.now(UTC)
    if since:
        start = datetime.fromisoformat(since)
        moment = start + (moment - start) / SLOWDOWN
    return moment + timedelta(seconds=float(seconds))


def real_now() -> datetime:
    """The real time, for leases and heartbeats, which must not jump when a test moves the clock."""
    return datetime.now(UTC)


def _read(path: Path) -> str:
    # This is four times as quick as `Path.read_text`, which matters in the benchmarks.
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 128).decode()
    finally:
        os.close(descriptor)
