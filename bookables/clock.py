"""The site's time. Tests move it for all processes together, through a file."""

from datetime import UTC, datetime, timedelta

from bookables.settings import Settings, current_settings


def now() -> datetime:
    return now_under(current_settings())


def now_under(chosen: Settings) -> datetime:
    if chosen.clock_file is None:
        return real_now()
    return real_now() + timedelta(seconds=float(chosen.clock_file.read_text()))


def real_now() -> datetime:
    """For leases and heartbeats, which are about processes and must not jump with a test."""
    return datetime.now(UTC)
