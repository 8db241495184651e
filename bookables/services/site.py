"""The site's settings."""

from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from bookables.core.devices import xid_list_problem
from bookables.core.text import number_problem
from bookables.db import db, writing
from bookables.errors import reject
from bookables.models.people import User
from bookables.models.site import Site
from bookables.services import access, records

RANGES = {
    "grace_seconds": (1, 3600),
    "protected_minutes": (0, 525_600),
    "changeover_minutes": (0, 1440),
    "sample_days": (1, 90),
    "host_reserve_mib": (0, 1_048_576),
}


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


def change_settings(actor: User | None, values: dict[str, object]) -> bool:
    """Returns whether anything changed."""
    problems = {
        name: number_problem(value, *RANGES[name])
        for name, value in values.items()
        if name in RANGES and isinstance(value, int)
    }
    if "timezone" in values:
        problems["timezone"] = zone_problem(str(values["timezone"]))
    for name in values.keys() & {"fatal_xids", "application_xids"}:
        problems[name] = xid_list_problem(str(values[name]))
    reject(problems)
    with writing():
        access.require_admin(actor)
        if changes := records.assign(get_site(), values):
            records.log(actor, "Changed the site's settings", changes=changes)
    return bool(changes)
