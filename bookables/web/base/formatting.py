"""The filters and functions that templates use to show times, sizes and icons."""

import re
import zipfile
from datetime import date, datetime
from functools import cache, partial
from zoneinfo import ZoneInfo

from flask import Flask, g
from markupsafe import Markup

from bookables import clock
from bookables.core import max_lengths, wallclock
from bookables.core.i18n import _, format_number
from bookables.core.labels import label_of
from bookables.core.spans import MINUTE, Span
from bookables.models.hardware import Resource
from bookables.models.notices_and_events import Event
from bookables.services.admin import setup_progress
from bookables.services.base import events, wording
from bookables.services.base.site import get_site, zone_of
from bookables.services.monitoring import site_health
from bookables.settings import packaged
from bookables.web.base.security import actor


def zone() -> ZoneInfo:
    """Returns the time zone in which the signed-in person sees times."""
    if "zone" not in g:
        g.zone = zone_of(actor())
    chosen: ZoneInfo = g.zone
    return chosen


def zone_of_shown_time() -> ZoneInfo:
    """Returns the person's zone, and notes that the page shows a time, so it must name the zone."""
    g.shows_times = True
    return zone()


@cache
def icon(name: str) -> Markup:
    """Returns the Tabler icon of this name as inline SVG."""
    with zipfile.ZipFile(packaged("static") / "vendor" / "tabler" / "icons.zip") as archive:
        source = archive.read(f"{name}.svg").decode()
    return Markup(re.sub(r'class="[^"]*"', 'class="icon" aria-hidden="true"', source, count=1))


def wall_clock(moment: datetime) -> str:
    """Formats a time in the person's zone, as datetime-local fields and the calendars take it."""
    return wallclock.to_local(moment, zone()).isoformat(timespec="minutes")


def format_memory(mib: int | None) -> str:
    if mib is None:
        return _("unknown")
    return f"{mib} MiB" if mib < 1024 else f"{format_number(mib / 1024, 1)} GiB"


def format_resource(resource: Resource) -> str:
    """Returns a resource's name, followed by its profile if an admin has named it differently."""
    named = resource.name != resource.profile
    return f"{resource.name} ({resource.profile})" if named else resource.name


def format_time_left(moment: datetime) -> str:
    minutes = (moment - clock.now()) / MINUTE
    return "under a minute" if minutes < 1 else wallclock.format_minutes(minutes)


def format_day(day: date) -> str:
    return wallclock.format_day(day, clock.now().astimezone(zone()).date())


def format_moment(moment: datetime, *, seconds: bool = False) -> str:
    return wallclock.format_moment(moment, zone_of_shown_time(), clock.now(), seconds=seconds)


def format_span(span: Span) -> str:
    return wallclock.format_span(span, zone_of_shown_time(), clock.now())


def text_of(row: wording.StoredMessage) -> str:
    """Returns the words of a notice or an event, in the signed-in person's time zone."""
    return wording.text_of(row, zone_of_shown_time())


def change_lines(event: Event) -> list[str]:
    return wording.change_lines(event.changes, zone_of_shown_time())


def install(app: Flask) -> None:
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.globals.update(
        actor=actor,
        setup_progress=setup_progress.progress,
        icon=icon,
        max_lengths=max_lengths,
        now=clock.now,
        problems=site_health.problems,
        site=get_site,
        unread_count=events.unread_count,
        zone=zone,
    )
    app.jinja_env.filters.update(
        change_lines=change_lines,
        clock=lambda moment: wallclock.format_clock(moment, zone_of_shown_time()),
        date=wallclock.format_date,
        day=format_day,
        memory=format_memory,
        minutes=wallclock.format_minutes,
        moment=format_moment,
        offset=lambda moment: moment.astimezone(zone()).isoformat()[-6:],
        resource=format_resource,
        second=partial(format_moment, seconds=True),
        span=format_span,
        text_of=text_of,
        time_left=format_time_left,
        wall_clock=wall_clock,
        worded=lambda message: wording.word(message, zone()),
        words=label_of,
    )
