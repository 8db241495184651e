"""What one row, node, clock or person does to the fault run's site while a round changes over.

Each disturbance is a context manager. It begins on entry, and on exit checks its own outcome.
"""

import json
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

from sqlalchemy import select

from bookables.core.recurrence import WEEKDAYS
from bookables.core.spans import MINUTE, Span
from bookables.db import db
from bookables.models.bookings import Booking
from bookables.models.hardware import Node
from bookables.models.people import User
from bookables.models.set_aside import SetAsideRow
from bookables.models.tasks import Task
from bookables.services.bookings import booking_changes, new_booking, waiting_list
from bookables.services.desktops import desktops
from bookables.services.people import users
from tests.support import bad_rows, system_clock
from tests.support.faults.world import (
    HOUR,
    IDLE_NODES,
    SPARE_PROFILE,
    span_of,
)
from tests.support.live import BOOKABLES
from tests.support.sites import eventually


def _book(site, name, span):
    with site.app.app_context():
        return new_booking.book(users.get_user(name), desktops.find_named(name).id, span).id


def _ask(site, name, start, length, **more):
    times = {"start": start.isoformat(), "end": (start + length).isoformat()}
    return site.api(name, "POST", "/bookings", desktop=name, **times, **more)[0]


@contextmanager
def bad_row(site):
    """A booking that cannot be read is to be marked as missed, and one owner's zone is unknown."""
    start = span_of(0).start - HOUR
    booking_id = _book(site, "x1", Span(start, start + 30 * MINUTE))
    bad_rows.make_unreadable(site, booking_id)
    bad_rows.give_unknown_zone(site, "u2")
    yield
    eventually(lambda: site.rows(select(SetAsideRow.row_id).filter_by(duty="mark_missed")))
    assert set(site.rows(select(SetAsideRow.row_id))) == {booking_id}
    assert any(f"booking {booking_id}" in text for text in site.notices("root", "failure"))


@contextmanager
def hung_nodes(site):
    """Twice as many nodes hang as there are workers, and none of their calls ever times out."""
    for node in IDLE_NODES:
        site.controls(node).set_hung(True)
    try:
        yield
        waiting = select(Node.name).join(Task).where(Task.kind == "inspect", Task.claim > "")
        eventually(lambda: set(site.rows(waiting)) >= set(IDLE_NODES))
    finally:
        for node in IDLE_NODES:
            site.controls(node).set_hung(False)


@contextmanager
def flood(site):
    """One person sends previews, short bookings and requests to wait, all at once."""
    start, tomorrow = span_of(0).start + 2 * HOUR, span_of(24).start
    _book(site, "x2", Span(tomorrow, tomorrow + 10 * HOUR))
    site.token("x3")
    days = {"first_day": "2027-04-01", "last_day": "2027-10-17", "weekdays": WEEKDAYS}
    instant = timedelta(milliseconds=50)

    def preview(_):
        path = "/desktops/x3/series?dry_run=true"
        return site.api("x3", "POST", path, start="10:00", end="11:00", **days)[0]

    def book_an_instant(n):
        return _ask(site, "x3", start + n * instant, instant)

    def book_a_minute(n):
        return _ask(site, "x3", start + n * MINUTE, MINUTE)

    def wait(n):
        return _ask(site, "x3", tomorrow + 10 * n * MINUTE, 10 * MINUTE, wait=True)

    places = waiting_list.MOST_PLACES
    with ThreadPoolExecutor(32) as many, ThreadPoolExecutor(2) as few:
        previews = many.map(preview, range(32))
        instants, minutes = (few.map(ask, range(50)) for ask in (book_an_instant, book_a_minute))
        waits = few.map(wait, range(places + 10))
        yield
    assert set(previews) == {200, 429}
    assert (set(instants), set(minutes)) == ({422}, {201})
    answers = Counter(waits)
    assert answers == {201: places, 409: 10}, answers


@contextmanager
def large_dry_run(site):
    """An admin previews a site file of 2,000 users and 400 desktops."""
    people = [f'[[users]]\nusername = "new{n}"' for n in range(2000)]
    owned = [
        f'[[desktops]]\nname = "new{n}"\nowner = "new{n}"\nprofile = {json.dumps(SPARE_PROFILE)}'
        for n in range(400)
    ]
    (file := site.settings.home / "large.toml").write_text("\n".join([*people, *owned]))
    command = [*BOOKABLES, "apply", "--dry-run", file]
    with subprocess.Popen(command, env=site.environment, stdout=subprocess.DEVNULL) as process:
        yield
    assert process.returncode == 0
    assert site.rows(select(User.id).filter_by(username="new0")) == []


def set_clock_back(site):
    """Sets the clock back an hour during a round, and ends one of its sessions.

    Returns a check of whether that session is over, and every node has been read since.
    """
    system_clock.move(site, -HOUR)
    since, active = site.now, select(Booking.id).filter_by(state="active")
    booking_id = max(site.rows(active))
    with site.app.app_context():
        booking_changes.end(users.get_user("root"), booking_id)
    # The scheduler sets a reading's time in the future back to now, but cannot advance it.
    read = select(Node.name, Node.read_at).where(Node.read_at < since + HOUR / 4)
    first_seen = {}

    def is_over():
        with site.app.app_context():
            times = dict(db.session.execute(read).all())
        if len(times) == len(site.rows(select(Node.id))) and not first_seen:
            first_seen.update(times)
            # An idle node is read only once a minute.
            site.advance(60)
        all_read = first_seen and all(times[name] > at for name, at in first_seen.items())
        return all_read and booking_id not in site.rows(active)

    return is_over
