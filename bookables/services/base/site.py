"""Reads the site's settings, and checks the names of time zones."""

from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from sqlalchemy import select

from bookables.core.i18n import _
from bookables.core.zones import zone_named
from bookables.db import fetch_all, once_a_transaction
from bookables.models.people import User
from bookables.models.site import Site

_SITE = select(Site)


@once_a_transaction
def get_site() -> Site:
    return fetch_all(_SITE)[0]


def zone_of(user: User) -> ZoneInfo:
    """Returns the user's own time zone, or the site's if they have none that is known here."""
    return zone_named(user.timezone) or get_site().zone


@cache
def zone_names() -> frozenset[str]:
    return frozenset(available_timezones() - {"localtime", "Factory"})


def zone_problem(name: str) -> str | None:
    if name in zone_names():
        return None
    return _("“%(name)s” is not a time zone. Use a name such as Europe/Madrid.", name=name)
