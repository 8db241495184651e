"""The site's settings."""

from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from bookables.db import db
from bookables.models.people import User
from bookables.models.site import Site


def get_site() -> Site:
    # The session keeps only weak references, so without this each call would be a query.
    site: Site = db.session.get_one(Site, 1)
    db.session.info["site"] = site
    return site


def zone_of(user: User) -> ZoneInfo:
    return ZoneInfo(user.timezone) if user.timezone else get_site().zone


@cache
def zone_names() -> frozenset[str]:
    return frozenset(available_timezones() - {"localtime", "Factory"})


def zone_problem(name: str) -> str | None:
    if name in zone_names():
        return None
    return f"“{name}” is not a time zone. Use a name such as Europe/Madrid."
