"""The filters and functions that templates use to show times, sizes and icons."""

import re
import zipfile
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo

from flask import Flask, g
from markupsafe import Markup

from bookables import clock
from bookables.core import wallclock
from bookables.core.spans import MINUTE, Span
from bookables.models.hardware import Resource
from bookables.services.admin import setup_progress
from bookables.services.base import events
from bookables.services.base.site import get_site, zone_of
from bookables.services.monitoring import site_health
from bookables.settings import packaged
from bookables.web.base.security import actor


def zone() -> ZoneInfo:
    if "zone" not in g:
        g.zone = zone_of(actor())
    chosen: ZoneInfo = g.zone
    return chosen


@cache
def icon(name: str) -> Markup:
    with zipfile.ZipFile(packaged("static") / "vendor" / "tabler" / "icons.zip") as archive:
        source = archive.read(f"{name}.svg").decode()
    return Markup(re.sub(r'class="[^"]*"', 'class="icon" aria-hidden="true"', source, count=1))


def count_of(number: int, word: str, plural: str | None = None) -> str:
    return f"{number:,} {word if number == 1 else plural or word + 's'}"


def wall_clock(moment: datetime) -> str:
    """As a datetime-local field and the calendars take it."""
    return wallclock.to_local(moment, zone()).isoformat(timespec="minutes")


def say_memory(mib: int | None) -> str:
    if mib is None:
        return "unknown"
    return f"{mib} MiB" if mib < 1024 else f"{round(mib / 1024, 1):g} GiB"


def say_resource(resource: Resource) -> str:
    """Until an admin names it, its name is its profile."""
    named = resource.name != resource.profile
    return f"{resource.name} ({resource.profile})" if named else resource.name


def say_words(value: object) -> str:
    words = str(value).replace("_", " ").capitalize()
    return re.sub(r"(?i)\b(gpu|mig|vm)(?=s?\b)", lambda found: found[0].upper(), words)


def say_time_left(moment: datetime) -> str:
    minutes = (moment - clock.now()) / MINUTE
    return "under a minute" if minutes < 1 else wallclock.say_minutes(minutes)


def say_span(span: Span) -> str:
    return wallclock.say_span(span, zone())


def install(app: Flask) -> None:
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.globals.update(
        actor=actor,
        count_of=count_of,
        first_steps=setup_progress.progress,
        icon=icon,
        now=clock.now,
        problems=site_health.problems,
        site=get_site,
        unread_count=events.unread_count,
        zone=zone,
    )
    app.jinja_env.filters.update(
        clock=lambda moment: wallclock.say_clock(moment, zone()),
        memory=say_memory,
        minutes=wallclock.say_minutes,
        moment=lambda moment: wallclock.say_moment(moment, zone()),
        offset=lambda moment: moment.astimezone(zone()).isoformat()[-6:],
        resource=say_resource,
        second=lambda moment: (
            f"{(local := moment.astimezone(zone())):%a} {local.day} {local:%b, %X}"
        ),
        span=say_span,
        time_left=say_time_left,
        wall_clock=wall_clock,
        words=say_words,
    )
