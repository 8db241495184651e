"""Fills a site's database with a campus, a year of its history, and four weeks of bookings."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from typing import Any
from uuid import uuid4

from sqlalchemy import insert, literal, select

from bookables import clock
from bookables.core.lifecycle import BookingState, EndReason
from bookables.core.spans import MINUTE
from bookables.db import Base, db, fetch_all, writing
from bookables.models.bookings import Booking, GpuSession, Seat
from bookables.models.desktops import Desktop, Power
from bookables.models.hardware import Node
from bookables.models.notices_and_events import Event
from bookables.models.people import User
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.services.admin.sitefile.apply import apply_site
from bookables.services.admin.sitefile.schema import check_site
from bookables.services.scheduler import retention
from bookables.services.storage import host_specs
from hypervisor.connect import open_host

HOUR, DAY = 60 * MINUTE, timedelta(days=1)
PROFILE, SEATS_A_CARD, CARDS_A_NODE = "A40-4Q", 12, 8
COMING_SHARE, COMING_DAYS, HOURS_A_DAY = 0.05, 28, 10
FLOATING_EVERY, FLOATS_FOR = 10, 2 * DAY
STEPS = ("prepare", "attach", "start", "warn", "warn", "stop", "detach", "release")
EVENTS = ("Booked a desktop", "The session began", "The session ended")

Values = dict[str, Any]


@dataclass(frozen=True)
class Size:
    cards: int
    people: int
    desktops: int
    bookings: int

    def times(self, factor: int) -> "Size":
        return Size(*(factor * amount for amount in vars(self).values()))


USUAL = Size(cards=80, people=2000, desktops=400, bookings=100_000)


def fill(size: Size) -> None:
    """Person n+1 is u<n>, and owns desktop n+1, d<n>. u0 is the admin."""
    cards = [{"model": "NVIDIA A40", "count": CARDS_A_NODE, "profiles": [PROFILE]}]
    nodes = [
        {"name": f"n{n}", "uri": "simulated", "simulated_cards": cards}
        for n in range(size.cards // CARDS_A_NODE)
    ]
    rules = [{"name": name, "forbid_time": 0} for name in ("default", "admins")]
    site = {"allow_short_notice": True, "nodes": nodes, "rules": rules}
    first = {"name": "d0", "owner": "u0", "profile": PROFILE}
    apply_site(
        check_site(site | {"users": [{"username": "u0", "role": "admin"}], "desktops": [first]})
    )
    with writing():
        category_id = db.session.get_one(User, 1).category_id
        users = ({"username": f"u{n}", "category_id": category_id} for n in range(1, size.people))
        _insert(User, users)
        _insert(Desktop, _desktops(size))
        _add_bookings(size)
        _add_history()
    _define_domains()


def _insert(table: type[Base], rows: Iterable[Values]) -> None:
    rest = iter(rows)
    while batch := list(islice(rest, 10_000)):
        db.session.connection().execute(insert(table), batch)


def _desktops(size: Size) -> Iterator[Values]:
    like, node_ids = db.session.get_one(Desktop, 1), fetch_all(select(Node.id))
    kept = ("template_id", "resource_id", "memory_mib", "vcpus", "created_at")
    same = {key: getattr(like, key) for key in kept} | {"power": Power.STOPPED, "has_disk": True}
    for n in range(1, size.desktops):
        own = {"name": f"d{n}", "owner_id": n + 1, "uuid": str(uuid4())}
        yield same | own | {"node_id": node_ids[n % len(node_ids)]}


def _add_bookings(size: Size) -> None:
    """Each lasts an hour, and they are spread evenly over the working hours."""
    now, coming = clock.now(), round(size.bookings * COMING_SHARE)
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    same = {"resource_id": 1, "rule_id": 1, "priority": 1, "memory_mib": 256, "created_at": now}
    parts = (
        (size.bookings - coming, midnight - 365 * DAY, 365, BookingState.FINISHED),
        # Today and tomorrow are left for the bursts.
        (coming, midnight + 2 * DAY, COMING_DAYS, BookingState.CONFIRMED),
    )
    done = 0
    for count, first, days, state in parts:
        starts = [_start(first, n * days * HOURS_A_DAY // count) for n in range(count)]
        rows = (
            {"desktop_id": (key := n % size.desktops + 1), "owner_id": key, "state": state}
            | {"starts_at": start, "ends_at": start + HOUR, **same}
            for n, start in enumerate(starts)
        )
        _insert(Booking, _with_floating(rows))
        cards = (n // SEATS_A_CARD % size.cards + 1 for n in range(count))
        _insert(Seat, ({"booking_id": n, "card_id": c} for n, c in enumerate(cards, done + 1)))
        done += count


def _with_floating(bookings: Iterable[Values]) -> Iterator[Values]:
    """Lets one booking in ten float, from where it lies.

    The first of each hour floats too, and waits behind another booking of its desktop. The
    scheduler therefore always has some bookings that it tries in vain to move earlier.
    """
    before: Values = {}
    for n, booking in enumerate(bookings):
        not_before = None if n % FLOATING_EVERY else booking["starts_at"]
        if before.get("ends_at") == booking["starts_at"]:
            booking |= {key: before[key] for key in ("desktop_id", "owner_id")}
            not_before = before["starts_at"]
        finish_by = not_before and not_before + FLOATS_FOR
        floats = bool(not_before) and booking["state"] is BookingState.CONFIRMED
        yield (before := booking) | {
            "not_before": not_before,
            "finish_by": finish_by,
            "floats": floats,
        }


def _start(first_day: datetime, hour: int) -> datetime:
    return first_day + hour // HOURS_A_DAY * DAY + (8 + hour % HOURS_A_DAY) * HOUR


def _add_history() -> None:
    def derive(table: type[Base], condition: Any, **columns: Any) -> None:
        values = (
            v if hasattr(v, "type") else literal(v, getattr(table, k).type)
            for k, v in columns.items()
        )
        rows = select(*values).select_from(Booking).join(Seat).where(condition)
        db.session.execute(insert(table).from_select(list(columns), rows))

    past, of = Booking.state == BookingState.FINISHED, {"booking_id": Booking.id}
    times = {"started_at": Booking.starts_at, "ended_at": Booking.ends_at}
    derive(GpuSession, past, **of, **times, end_reason=EndReason.TIME_UP, gpu_seconds=3600)
    for text in EVENTS:
        derive(Event, past, **of, at=Booking.starts_at, subject_id=Booking.owner_id, text=text)
    kept = past & (Booking.starts_at > clock.now() - retention.KEEP_TASKS_FOR + DAY)
    for kind in map(TaskKind, STEPS):
        step = {"kind": kind, "desktop_id": Booking.desktop_id, **of}
        step |= dict.fromkeys(("due_at", "run_at"), Booking.starts_at)
        derive(Task, kept, **step, state=TaskState.DONE, finished_at=Booking.starts_at)
        derive(Task, ~past, **step, state=TaskState.PENDING)


def _define_domains() -> None:
    specs = [host_specs.spec_of(desktop) for desktop in fetch_all(select(Desktop).offset(1))]
    with closing(open_host(host_specs.config_of(db.session.get_one(Node, 1)))) as host:
        for spec in specs:
            host.create_desktop(spec)
