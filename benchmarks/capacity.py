"""Times the capacity page on 80 cards, with 90 days of history and 30 days booked ahead."""

import re
import sys
import tempfile
import time
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from random import Random
from statistics import median
from typing import Any

from flask.testing import FlaskClient
from sqlalchemy import insert, select
from werkzeug.security import generate_password_hash

from bookables import clock
from bookables.core.lifecycle import BookingState
from bookables.db import db, fetch_all, writing
from bookables.models.bookings import Booking, GpuSession, Seat
from bookables.models.desktops import Desktop
from bookables.models.fleets import CapacitySample
from bookables.models.hardware import Card
from bookables.services.admin.sitefile.apply import apply_site
from bookables.services.admin.sitefile.schema import check_site
from bookables.services.capacity import snapshot
from bookables.services.monitoring.utilization import QUARTER_HOUR_SECONDS
from bookables.services.people import credentials, users
from bookables.settings import Settings
from bookables.web import create_app

TARGET_SECONDS = 0.3
DAYS_PAST, DAYS_AHEAD = 90, 30
# Each model's profile, and its nodes of eight cards.
MODELS = {"NVIDIA A40": ("A40-4Q", 6), "NVIDIA L40S": ("L40S-4Q", 4)}
PEOPLE = 200
LESSON = timedelta(hours=2)


def make_site() -> int:
    """Returns the number of bookings."""
    nodes = [
        {
            "name": f"{profile[:-3].lower()}-{number}",
            "uri": "simulated",
            "simulated_cards": [{"model": model, "count": 8, "profiles": [profile]}],
        }
        for model, (profile, count) in MODELS.items()
        for number in range(count)
    ]
    profiles = [profile for profile, _ in MODELS.values()]
    users = [
        {"username": f"u{n}", "category": f"Faculty {n % 6}", "groups": [f"Course {n % 20}"]}
        for n in range(PEOPLE)
    ]
    desktops = [
        {"name": f"d{n}", "owner": f"u{n}", "profile": profiles[n % 2]} for n in range(PEOPLE)
    ]
    users.append({"username": "root", "role": "admin"})
    apply_site(check_site({"nodes": nodes, "users": users, "desktops": desktops}))
    with writing():
        rows = _history(clock.now())
        for table, values in rows.items():
            db.session.execute(insert(table), values)
    return len(rows[Booking])


def _history(now: datetime) -> dict[type, list[dict[str, Any]]]:
    """Lessons of two hours, six a day, each filling some of a card's seats."""
    random, rows = Random(0), defaultdict[type, list[dict[str, Any]]](list)
    cards, desktops = fetch_all(select(Card)), fetch_all(select(Desktop))
    by_model = {m: [d for d in desktops if d.resource.profile == p] for m, (p, _) in MODELS.items()}
    fixed = {"rule_id": snapshot.rule_of(desktops[0]).id, "priority": 1, "memory_mib": 256}
    start = (now - timedelta(days=DAYS_PAST)).replace(hour=0, minute=0, second=0, microsecond=0)
    while (start := start + LESSON) < now + timedelta(days=DAYS_AHEAD):
        busy = (0.8 if start.weekday() < 5 else 0.2) * (8 <= start.hour < 20)
        end, held = start + LESSON, Counter[str]()
        for card in (card for card in cards if random.random() < busy):
            held[card.model] += 1
            for desktop in random.sample(by_model[card.model], random.randint(1, 11)):
                key = len(rows[Booking]) + 1
                rows[Booking].append(
                    fixed
                    | {"id": key, "desktop_id": desktop.id, "owner_id": desktop.owner_id}
                    | {"resource_id": desktop.resource_id, "created_at": now}
                    | {"starts_at": start, "ends_at": end}
                    | {"state": BookingState.FINISHED if end < now else BookingState.CONFIRMED}
                )
                rows[Seat].append({"booking_id": key, "card_id": card.id})
                if end < now:
                    times = {"started_at": start, "ended_at": end}
                    use = {"busy_seconds": random.randrange(7200)}
                    rows[GpuSession].append({"booking_id": key} | times | use)
        rows[CapacitySample] += [
            {"quarter": at // QUARTER_HOUR_SECONDS, "model": model, "counts": 1}
            | {"held": held[model], "available": 8 * nodes}
            for at in range(
                int(start.timestamp()), int(min(end, now).timestamp()), QUARTER_HOUR_SECONDS
            )
            for model, (_, nodes) in MODELS.items()
        ]
    return rows


def _timed(client: FlaskClient, query: str, times: int, **headers: str) -> tuple[float, float]:
    """Median wall and CPU seconds, after one request to warm up."""
    get = partial(client.get, f"/admin/capacity?{query}", headers=headers)
    assert get().status_code == 200
    walls, cpus = [], []
    for _ in range(times):
        wall, cpu = time.perf_counter(), time.process_time()
        get()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    return median(walls), median(cpus)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        app = create_app(Settings(Path(folder)))
        with app.app_context():
            print(f"80 cards, {make_site():,} bookings")
            password = credentials.new_password()
            credentials.set_password(None, users.get_user("root"), generate_password_hash(password))
        client = app.test_client()
        (token,) = re.findall(r'name="csrf_token"[^>]* value="([^"]+)"', client.get("/login").text)
        client.post("/login", data={"username": "root", "password": password, "csrf_token": token})
        today = clock.real_now().date()
        mixed = f"from={today - timedelta(days=60)}&to={today + timedelta(days=DAYS_AHEAD)}"
        charts = {"the last 90 days": "range=90", "60 days back and 30 ahead": mixed}
        missed = False
        for name, query in charts.items():
            wall, cpu = _timed(client, query, 9)
            missed = missed or wall > TARGET_SECONDS
            print(f"Page with the chart of {name}: {wall * 1000:.0f} ms ({cpu * 1000:.0f} ms CPU)")
        wall, cpu = _timed(client, "range=90", 3, **{"HX-Request": "true"})
        print(f"The hours of 90 days, which follow: {wall * 1000:.0f} ms ({cpu * 1000:.0f} ms CPU)")
    sys.exit(f"A chart took over {TARGET_SECONDS * 1000:.0f} ms." if missed else 0)


if __name__ == "__main__":
    main()
