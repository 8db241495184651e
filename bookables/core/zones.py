"""Looks up the time zones whose names are stored."""

from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError


@lru_cache(maxsize=1024)
def zone_named(name: str | None) -> ZoneInfo | None:
    """Returns the zone, or None if this server's time zone database does not have it.

    A name is checked when it is saved, but a backup can be restored on a server that lacks it.
    """
    try:
        return ZoneInfo(name) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None
