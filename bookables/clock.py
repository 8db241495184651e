"""The site's time. Tests move it for all processes together, through a file."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bookables.settings import Settings, current_settings

# It does not stand still, since a step tells that it was nudged by its time having changed.
CREEP = 200


def now() -> datetime:
    return now_under(current_settings())


def now_under(chosen: Settings) -> datetime:
    if chosen.clock_file is None:
        return real_now()
    # Seconds to add, and optionally the real moment since which the clock only creeps.
    seconds, _, since = _read(chosen.clock_file).strip().partition(" ")
    moment = real_now()
    if since:
        start = datetime.fromisoformat(since)
        moment = start + (moment - start) / CREEP
    return moment + timedelta(seconds=float(seconds))


def real_now() -> datetime:
    """For leases and heartbeats, which are about processes and must not jump with a test."""
    return datetime.now(UTC)


def _read(path: Path) -> str:
    # Four times as quick as `read_text`, which matters to the benchmarks.
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 128).decode()
    finally:
        os.close(descriptor)
