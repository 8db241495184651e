"""The days on which the site holds no classes."""

from collections import Counter
from collections.abc import Mapping
from datetime import date, datetime, timedelta

from sqlalchemy import Select, delete, select

from bookables import clock
from bookables.core import max_lengths
from bookables.core.i18n import _
from bookables.core.messages import Message
from bookables.core.text import text_problem
from bookables.core.wallclock import day_problem
from bookables.db import db, fetch_all, writing
from bookables.errors import Invalid, NotFound, raise_if_invalid
from bookables.models.closed_days import ClosedDay
from bookables.models.courses import Meeting
from bookables.models.people import User
from bookables.services.base import events, permissions
from bookables.services.base.site import get_site
from bookables.services.series import series_lookup

LONGEST_CLOSURE = 366


def site_day(moment: datetime) -> date:
    """Returns the moment's day in the site's time zone, which is the zone of the closed days."""
    return moment.astimezone(get_site().zone).date()


def between(first: date, last: date) -> dict[date, str]:
    """Returns the name of each closed day from `first` to `last`, both included."""
    query = select(ClosedDay).where(ClosedDay.day.between(first, last)).order_by(ClosedDay.day)
    return {closed.day: closed.name for closed in fetch_all(query)}


def booked_dates() -> Counter[date]:
    """Counts the dates of series that are still to come on each day. Closing it cancels none."""
    coming = series_lookup.date_summaries(Meeting.starts_at > clock.now())
    return Counter(site_day(entry.meeting.starts_at) for entry in coming if entry.is_ahead)


def listing() -> Select[ClosedDay]:
    return select(ClosedDay)


def days_from(first: date, last: date) -> list[date]:
    return [first + timedelta(days=n) for n in range((last - first).days + 1)]


def close(actor: User, name: str, first: date, last: date | None = None) -> dict[date, str]:
    """Closes the site on a range of days, and returns those that were not closed before."""
    permissions.require_admin(actor)
    last = last or first
    problems = {"name": text_problem(name, max_lengths.DISPLAY_NAME), "first": day_problem(first)}
    if last < first:
        problems["last"] = _("The last day cannot be before the first.")
    elif (last - first).days >= LONGEST_CLOSURE:
        problems["last"] = _("Close at most %(most)s days at once.", most=LONGEST_CLOSURE)
    raise_if_invalid(problems)
    return close_all(actor, dict.fromkeys(days_from(first, last), name.strip()))


def close_all(actor: User, days: Mapping[date, str], *, dry_run: bool = False) -> dict[date, str]:
    """Closes the site on these days, and returns those that were not closed before.

    A day that was already closed keeps its name.
    """
    with writing(dry_run=dry_run):
        permissions.require_admin(actor)
        known = set(fetch_all(select(ClosedDay.day)))
        new = {day: name for day, name in sorted(days.items()) if day not in known}
        db.session.add_all(ClosedDay(day=day, name=name) for day, name in new.items())
        if new:
            events.log(
                actor, Message("series_event.closed", count=len(new), first=min(new), last=max(new))
            )
        return new


def reopen(actor: User, closed_day_id: int) -> None:
    with writing():
        permissions.require_admin(actor)
        if (closed := db.session.get(ClosedDay, closed_day_id)) is None:
            raise NotFound(_("There is no such closed day."))
        events.log(actor, Message("series_event.opened", day=closed.day, name=closed.name))
        db.session.delete(closed)


def reopen_range(actor: User, first: date, last: date, *, dry_run: bool = False) -> dict[date, str]:
    """Opens the site from `first` to `last`, and returns the days that were closed."""
    with writing(dry_run=dry_run):
        permissions.require_admin(actor)
        if last < first:
            raise Invalid({"last": _("The last day cannot be before the first.")})
        if opened := between(first, last):
            db.session.execute(delete(ClosedDay).where(ClosedDay.day.between(first, last)))
            days = {"count": len(opened), "first": min(opened), "last": max(opened)}
            events.log(actor, Message("series_event.opened_range", **days))
        return opened
