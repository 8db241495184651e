"""Puts a replayed week into a site's database, and measures the site on it."""

import gc
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import zip_longest
from pathlib import Path
from random import Random

from sqlalchemy import func, insert, select, text

from benchmarks import week_views
from benchmarks.workloads import MODEL, SEATS
from bookables import clock
from bookables.cli.common import open_site
from bookables.core.admission import StartKind
from bookables.core.lifecycle import BookingState
from bookables.core.spans import MINUTE, Span
from bookables.db import db, fetch_all, writing
from bookables.errors import Refused
from bookables.models.bookings import Booking, Seat
from bookables.models.desktops import Desktop
from bookables.models.hardware import Card
from bookables.services.admin.sitefile.apply import apply_site
from bookables.services.admin.sitefile.schema import check_site
from bookables.services.bookings import booking_changes, new_booking
from bookables.services.bookings.seat_reservation import SeatReserver
from bookables.services.capacity import availability, snapshot
from bookables.services.capacity.replay import ReplayRequest
from bookables.services.capacity.seat_request import Request
from bookables.settings import Settings
from tests.support.postgres import running_postgres

CARDS_A_NODE = 8
# So many of the week's requests are made again, to time bookings and refusals.
TIMED_REQUESTS = 200


@dataclass(frozen=True)
class SiteOutcome:
    bookings: int
    # Each is a view's measure, its value in words, and whether it meets its target.
    views: list[tuple[str, str, bool]]
    slots: int
    full_slots: int
    shown_free_but_refused: int
    shown_full_but_accepted: int
    accepted: list[float]
    refused: list[float]


def measure(
    cards: int,
    requests: Sequence[ReplayRequest],
    placements: Sequence[Counter[int]],
    slots: int,
    spans: Sequence[Span | None] = (),
    *,
    postgres: bool = False,
) -> SiteOutcome:
    """`spans` says where the replay put each request. It is needed only if some of them float."""
    first = min(request.span.start for request in requests).replace(hour=0, minute=0)
    week, random = Span(first, first + 7 * 1440 * MINUTE), Random(0)
    with _empty_site(first - 1440 * MINUTE, postgres):
        desktops = make_site(cards)
        stored = store(desktops, requests, placements, spans)
        # The web server does the same, so that collecting garbage skips the imported modules.
        gc.collect()
        gc.freeze()
        views = list(week_views.lines(desktops["A40-8Q"], week))
        shades = {
            name: availability.calendar_shading(each, week) for name, each in desktops.items()
        }
        answers: Counter[tuple[bool, bool]] = Counter()
        for _ in range(slots):
            profile, start = (
                random.choice(list(SEATS)),
                first + random.randrange(334) * 30 * MINUTE,
            )
            slot = Span(start, start + 60 * MINUTE)
            shown = (each.shade for each in shades[profile] if each.span.overlaps(slot))
            answers[set(shown) == {"free"}, _would_accept(desktops[profile], slot)] += 1
        times: dict[bool, list[float]] = {True: [], False: []}
        known = [request for request in requests if request.profile in SEATS]
        for request in random.sample(known, min(TIMED_REQUESTS, len(known))):
            desktop, began, made = desktops[request.profile], time.perf_counter(), None
            finish_by = request.finish_by if request.floats else None
            with suppress(Refused):
                made = new_booking.book(
                    desktop.owner, desktop.id, request.span, finish_by=finish_by
                )
            times[made is not None].append(time.perf_counter() - began)
            if made:
                booking_changes.end(desktop.owner, made.id)
    full = answers[False, False] + answers[True, False]
    wrong = (answers[True, False], answers[False, True])
    return SiteOutcome(stored, views, slots, full, *wrong, *times.values())


@contextmanager
def _empty_site(now: datetime, postgres: bool) -> Iterator[None]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (shift := folder / "clock").write_text(str((now - clock.real_now()).total_seconds()))
        url = stack.enter_context(running_postgres()).new_database() if postgres else None
        with open_site(Settings(folder / "home", url, None, shift)):
            yield


def _would_accept(desktop: Desktop, slot: Span) -> bool:
    reserver = SeatReserver()
    with suppress(Refused):
        while True:
            with writing(dry_run=True):
                if reserver.reserve(Request([desktop], slot, StartKind.CHOSEN)):
                    return True
            reserver.plan()
    return False


def make_site(cards: int) -> dict[str, Desktop]:
    nodes = [
        {
            "name": f"node-{first}",
            "uri": "simulated",
            "simulated_cards": [
                {"model": MODEL, "count": min(CARDS_A_NODE, cards - first), "profiles": [*SEATS]}
            ],
        }
        for first in range(0, cards, CARDS_A_NODE)
    ]
    rule = {"name": "default", "forbid_time": 0, "max_time": 1440, "max_items": 1_000_000}
    desktops = [{"name": p.lower(), "owner": "asker", "profile": p} for p in SEATS]
    site = {"allow_short_notice": True, "nodes": nodes, "users": [{"username": "asker"}]}
    apply_site(check_site(site | {"rules": [rule], "desktops": desktops}))
    return {desktop.resource.profile: desktop for desktop in fetch_all(select(Desktop))}


def store(
    desktops: dict[str, Desktop],
    requests: Sequence[ReplayRequest],
    placements: Sequence[Counter[int]],
    spans: Sequence[Span | None] = (),
) -> int:
    """Each seat becomes a booking of a desktop of its own."""
    with writing():
        card_ids = fetch_all(select(Card.id).order_by(Card.id))
        rule_id, now = snapshot.rule_of(desktops["A40-4Q"]).id, clock.now()
        rows: dict[type, list[dict[str, object]]] = {Desktop: [], Booking: [], Seat: []}
        taken = (
            (request, span or request.span, card)
            for request, placed, span in zip_longest(requests, placements, spans)
            for card in placed.elements()
        )
        for key, (request, span, card) in enumerate(taken, len(desktops) + 1):
            like = desktops[request.profile]
            both = {"id": key, "owner_id": like.owner_id, "resource_id": like.resource_id}
            shared = both | {"memory_mib": like.memory_mib, "created_at": now}
            rows[Desktop].append(
                shared | {"name": f"d{key}", "uuid": str(key), "node_id": like.node_id, "vcpus": 1}
            )
            rows[Booking].append(
                shared
                | {"desktop_id": key, "rule_id": rule_id, "priority": 1}
                | {"starts_at": span.start, "ends_at": span.end}
                | {"state": BookingState.CONFIRMED, "floats": request.floats}
                | {"not_before": request.span.start if request.floats else None}
                | {"finish_by": request.finish_by if request.floats else None}
            )
            rows[Seat].append({"booking_id": key, "card_id": card_ids[card]})
        for table, values in rows.items():
            db.session.connection().execute(insert(table), values)
        if db.engine.name == "postgresql":
            # The rows came with their own ids, so new ones must be numbered after them.
            for name in (Desktop.__tablename__, Booking.__tablename__):
                sequence = func.pg_get_serial_sequence(name, "id")
                db.session.execute(
                    select(func.setval(sequence, len(desktops) + len(rows[Booking])))
                )
            # A real server gathers these statistics by itself, within a minute.
            db.session.execute(text("ANALYZE"))
    return len(rows[Booking])
