"""Many people booking at once, and many bookings starting at once."""

import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from sqlalchemy import func, select

from benchmarks.campus.filling import SEATS_A_CARD
from benchmarks.campus.serving import Served, slowest_of_95, until
from bookables import clock
from bookables.core.lifecycle import BookingState
from bookables.core.spans import MINUTE, Span
from bookables.db import db, fetch_all
from bookables.models.bookings import Booking, Seat
from bookables.models.desktops import Desktop, Power
from bookables.models.hardware import Node
from bookables.models.tasks import Task, TaskKind
from bookables.services.bookings import new_booking
from bookables.services.people import credentials
from bookables.services.storage import host_specs
from hypervisor.simulated.store import Store

PEOPLE, AT_A_TIME = 200, 50


def rush(site: Served, span: Span) -> float:
    """Seconds until all are answered."""
    tokens = credentials.create_tokens(None, [f"u{n}" for n in range(PEOPLE)])

    def book(number: int) -> int:
        headers = {"Authorization": f"Bearer {tokens[number]}", "Content-Type": "application/json"}
        body = {"desktop": f"d{number}", "start": str(span.start), "end": str(span.end)}
        return site.ask("/api/v1/bookings", headers, json.dumps(body))[0]

    began = time.perf_counter()
    with ThreadPoolExecutor(AT_A_TIME) as pool:
        statuses = Counter(pool.map(book, range(PEOPLE)))
    seconds = time.perf_counter() - began
    seats = select(func.count()).select_from(Booking).join(Seat).group_by(Seat.card_id)
    by_card = fetch_all(seats.where(Booking.starts_at == span.start))
    assert statuses == {201: PEOPLE}, statuses
    assert sum(by_card) == PEOPLE and max(by_card) <= SEATS_A_CARD, by_card
    return seconds


def start_together(site: Served, span: Span, count: int) -> tuple[float, float]:
    """Seconds to the start calls (95%), by the host's record, and until the site knows all run."""
    booked = select(Booking.desktop_id).filter_by(starts_at=span.start)
    unbooked = select(Desktop).where(Desktop.id <= count, Desktop.id.not_in(booked))
    for desktop in fetch_all(unbooked):
        new_booking.book(desktop.owner, desktop.id, span)
    site.set_clock(span.start - 2 * MINUTE)
    unprepared = select(Task.id).filter_by(kind=TaskKind.PREPARE, state="pending")
    until(0, unprepared.where(Task.run_at < span.end))
    site.set_clock(span.start - timedelta(seconds=4))
    until(count, select(Desktop.id).filter_by(power=Power.RUNNING))
    running = (clock.now() - span.start).total_seconds()
    with Store(host_specs.config_of(db.session.get_one(Node, 1))).open() as state:
        calls = state.starts_since(span.start.timestamp())
    assert len(calls) == count
    site.set_clock(span.end - 2 * MINUTE)
    until(0, select(Booking.id).filter_by(state=BookingState.ACTIVE))
    return slowest_of_95(calls) - span.start.timestamp(), running
