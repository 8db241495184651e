"""Changing the site's settings."""

from sqlalchemy import select

from bookables.core.devices import xid_list_problem
from bookables.core.lifecycle import HOLDING
from bookables.core.messages import Message
from bookables.core.text import number_problem
from bookables.db import fetch_all
from bookables.errors import raise_if_invalid
from bookables.models.bookings import Booking
from bookables.models.people import User
from bookables.services.base import events, permissions, task_schedule
from bookables.services.base.site import get_site, zone_problem
from bookables.services.changes.site_changes import site_change

RANGES = {
    "grace_seconds": (1, 3600),
    "protected_minutes": (0, 525_600),
    "changeover_minutes": (0, 1440),
    "sample_days": (1, 90),
    "keep_deleted_days": (0, 3660),
    "host_reserve_mib": (0, 1_048_576),
}


def change_settings(actor: User | None, values: dict[str, object]) -> bool:
    """Validates and stores these settings, and returns whether any changed."""
    problems = {
        name: number_problem(value, *RANGES[name])
        for name, value in values.items()
        if name in RANGES and isinstance(value, int)
    }
    if "timezone" in values:
        problems["timezone"] = zone_problem(str(values["timezone"]))
    for name in values.keys() & {"fatal_xids", "application_xids"}:
        problems[name] = xid_list_problem(str(values[name]))
    raise_if_invalid(problems)
    with site_change(actor, Message("cause.settings_changed")):
        permissions.require_admin(actor)
        if changes := events.assign(get_site(), values):
            events.log(actor, Message("site_event.settings_changed"), changes=changes)
        if "grace_seconds" in changes:
            for booking in fetch_all(select(Booking).where(Booking.state.in_(HOLDING))):
                if booking.is_open:
                    task_schedule.schedule_end(booking)
    return bool(changes)
