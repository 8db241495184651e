"""The site's time. Tests move it for all processes together, through a file."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bookables.settings import Settings, current_settings


def now() -> datetime:
    return now_under(current_settings())


def now_under(chosen: Settings) -> datetime:
    if chosen.clock_file is None:
        return real_now()
    return real_now() + timedelta(seconds=_offset(chosen.clock_file))


def real_now() -> datetime:
    """For leases and heartbeats, which are about processes and must not jump with a test."""
    return datetime.now(UTC)


def _offset(path: Path) -> float:
    # Four times as quick as `read_text`, which matters to the benchmarks.
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return float(os.read(descriptor, 64))
    finally:
        os.close(descriptor)
