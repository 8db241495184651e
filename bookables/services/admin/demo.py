"""Sets up the demo site, a sample campus with people, desktops, a class and bookings."""

import json
import random
from contextlib import suppress
from datetime import datetime, time, timedelta
from pathlib import Path

from sqlalchemy import select

from bookables import clock
from bookables.core.recurrence import MeetingHours, WeeklyPattern
from bookables.core.spans import Span
from bookables.core.wallclock import AmbiguousTime, ImpossibleTime, to_utc
from bookables.db import db, writing
from bookables.errors import BookablesError, SetupError
from bookables.models.bookings import Booking
from bookables.models.courses import Course, Meeting
from bookables.models.desktops import Desktop
from bookables.models.hardware import Node
from bookables.models.people import User
from bookables.models.templates import Template
from bookables.services.admin import demo_past
from bookables.services.admin.demo_history import generate_history
from bookables.services.admin.sitefile.apply import apply_site
from bookables.services.admin.sitefile.schema import read_site_file
from bookables.services.base import site
from bookables.services.bookings import new_booking
from bookables.services.classes import new_class
from bookables.services.classes.class_changes import CourseDraft
from bookables.services.people import credentials, users
from bookables.services.series.dates import Consent
from bookables.services.storage import templates
from bookables.settings import current_settings
from hypervisor.model import PRIVATE_NETWORK

LOGINS = ("admin", "manager", "teacher", "student")
DAYS_BOOKED = 7
CLASS_WEEKDAYS = frozenset({1, 3})
CLASS_HOURS = MeetingHours(time(13), time(14, 30), head_start=10)
# For each profile, this gives the share of its desktops that are booked on a weekday, and the hours
# from which their start times are drawn.
BOOKING_PATTERNS = {
    "A40-4Q": (0.6, (10, 10, 10, 12, 15, 15, 17, 19, 21)),
    "A40-12Q": (0.7, (9, 11, 11, 14, 16)),
    "T4-4Q": (0.9, (9, 16, 20)),
    "A10-12Q": (0.9, (11, 18, 21)),
    "A100-3-20C": (0.9, (10, 17, 19)),
    "L40S-48Q": (0.9, (8, 12, 16, 20)),
}


def set_up_demo() -> dict[str, str]:
    """Sets up the demo, and returns each login's password.

    If the demo already exists, it keeps the data and adds bookings for the coming week.
    """
    if not site.get_site().is_demo:
        if db.session.scalar(select(User.id).limit(1)) or db.session.scalar(select(Node.id)):
            raise SetupError(
                f"{current_settings().home} holds a real site, and the demo would add to it. "
                "Use `bookables serve`, or set BOOKABLES_HOME to another folder."
            )
        with writing():
            site.get_site().is_demo = True
    if is_new := users.find_user(LOGINS[0]) is None:
        apply_site(
            read_site_file(Path(__file__).with_name("demo.toml"))
            | {"timezone": _server_time_zone()}
        )
    _give_the_tiny_guest_a_network()
    _book_a_class()
    _book_the_week()
    generate_history()
    if is_new:
        demo_past.add_terms()
        demo_past.add_sessions(BOOKING_PATTERNS, CLASS_WEEKDAYS, CLASS_HOURS)
    return _passwords()


def _give_the_tiny_guest_a_network() -> None:
    """Its terminal, files and web app need one. A demo that an earlier release made has none."""
    with writing():
        if (template := templates.built_in()).network is None:
            templates.update(None, template, {"network": PRIVATE_NETWORK}, None)


def _server_time_zone() -> str:
    name = str(Path("/etc/localtime").resolve()).partition("zoneinfo/")[2]
    return name if name in site.zone_names() and "UTC" not in name else "Europe/Madrid"


def _passwords() -> dict[str, str]:
    """Returns the logins' passwords, which are created on the first call.

    They are printed at each start, so they are kept in a file that only the home's owner can read.
    """
    path = current_settings().home / "demo-logins.json"
    if not path.exists():
        made = {username: credentials.new_password() for username in LOGINS}
        for username, password in made.items():
            credentials.set_password(
                None, users.get_user(username), credentials.hash_password(password)
            )
        path.touch(0o600)
        path.write_text(json.dumps(made))
    passwords: dict[str, str] = json.loads(path.read_text())
    return passwords


def _book_a_class() -> None:
    """Books a class for three weeks from tomorrow, unless it still has dates to come."""
    now, teacher = clock.now(), users.get_user("teacher")
    first = now.astimezone(site.get_site().zone).date() + timedelta(days=1)
    term = WeeklyPattern(CLASS_WEEKDAYS, first, first + timedelta(weeks=3, days=-1), CLASS_HOURS)
    course = db.session.scalar(select(Course).order_by(Course.id).limit(1))
    with suppress(BookablesError):
        if course is None:
            template = db.session.scalars(select(Template.name).filter_by(built_in=True)).one()
            draft = CourseDraft("CAD 101", "CAD 101", template, "A40-4Q")
            new_class.create(teacher, draft, term, Consent())
        elif not db.session.scalar(select(Meeting.id).where(Meeting.ends_at > now).limit(1)):
            new_class.add_dates(teacher, course.id, term, Consent())


def _book_the_week() -> None:
    zone, now = site.get_site().zone, clock.now()
    outside_classes = select(Booking.starts_at).filter_by(meeting_id=None)
    latest = db.session.scalar(outside_classes.order_by(Booking.starts_at.desc()))
    today = now.astimezone(zone).date()
    sample = (
        select(Desktop)
        .filter_by(deleted_at=None, course_id=None)
        .where(Desktop.template_id.is_not(None))
    )
    with writing():
        desktops = db.session.scalars(sample.order_by(Desktop.id)).all()
        for day in (today + timedelta(days=ahead) for ahead in range(DAYS_BOOKED + 1)):
            if latest and day <= latest.astimezone(zone).date():
                continue
            generator = random.Random(day.toordinal())
            for desktop in desktops:
                share, hours = BOOKING_PATTERNS.get(desktop.resource.profile, (0.0, (9,)))
                # Today stays free on the logins' own desktops, so that Start now works there.
                if day == today and desktop.owner.username in LOGINS:
                    continue
                if generator.random() < (share / 2 if day.weekday() >= 5 else share):
                    length = timedelta(hours=4 if "48Q" in desktop.resource.profile else 2)
                    with suppress(BookablesError, ImpossibleTime, AmbiguousTime):
                        start = to_utc(datetime.combine(day, time(generator.choice(hours))), zone)
                        new_booking.book(desktop.owner, desktop.id, Span(start, start + length))
