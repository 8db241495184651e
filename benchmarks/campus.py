"""A whole site under load, through the real `bookables serve`, on simulated nodes."""

import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import click
from sqlalchemy import func, insert, select

from bookables import clock
from bookables.cli.opening import open_site
from bookables.core.lifecycle import BookingState
from bookables.core.spans import MINUTE, Span
from bookables.db import db, fetch_all, stop_reading, writing
from bookables.models.bookings import Booking, Seat
from bookables.models.desktops import Desktop, Power
from bookables.models.tasks import Task, TaskKind
from bookables.services import accounts, bookings, people
from bookables.services.sitefile.applying import apply_site
from bookables.services.sitefile.reading import check_site
from bookables.settings import Settings

NODES, CARDS_A_NODE, PEOPLE, DESKTOPS, PAST_BOOKINGS = 10, 8, 2000, 400, 100_000
HOUR = 60 * MINUTE
PAGES = (
    "/",
    "/desktops/1/calendar",
    "/desktops/1/calendar/events?start={today}&end={next_week}",
    *(f"/admin/{page}" for page in ("bookings", "scheduler", "people", "events", "priorities")),
    *(f"/admin/{page}" for page in ("priorities/computed", "resources", "devices")),
)


def build() -> None:
    cards = [{"model": "NVIDIA A40", "count": CARDS_A_NODE, "profiles": ["A40-4Q"]}]
    users = [{"username": f"u{n}"} for n in range(PEOPLE)]
    document = {
        "allow_short_notice": True,
        "nodes": [
            {"name": f"n{n}", "uri": "simulated", "simulated_cards": cards} for n in range(NODES)
        ],
        "users": [{"username": "u0", "role": "admin"}, *users[1:]],
        "rules": [{"name": name, "forbid_time": 0} for name in ("default", "admins")],
        "desktops": [
            {"name": f"d{n}", "owner": f"u{n}", "profile": "A40-4Q"} for n in range(DESKTOPS)
        ],
    }
    apply_site(check_site(document))
    now = clock.now()
    same = {"resource_id": 1, "rule_id": 1, "priority": 1, "memory_mib": 256, "created_at": now}
    past = [
        {
            "desktop_id": n % DESKTOPS + 1,
            "owner_id": n % DESKTOPS + 1,
            "starts_at": (start := now - (PAST_BOOKINGS + 999 - n) * 5 * MINUTE),
            "ends_at": start + HOUR,
            "state": BookingState.FINISHED,
            **same,
        }
        for n in range(PAST_BOOKINGS)
    ]
    seats = [{"booking_id": n + 1, "card_id": n % 80 + 1} for n in range(PAST_BOOKINGS)]
    with writing():
        db.session.execute(insert(Booking), past)
        db.session.execute(insert(Seat), seats)


class Served:
    def __init__(self, settings: Settings, process: subprocess.Popen[str]) -> None:
        assert process.stdout is not None
        self.settings, self.pid = settings, process.pid
        self.port = int(process.stdout.readline().rpartition(":")[2])

    def ask(self, path: str, headers: dict[str, str], body: Any = None) -> tuple[int, str, str]:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as link:
            link.request("POST" if body else "GET", path, body, headers)
            response = link.getresponse()
            cookie = (response.getheader("Set-Cookie") or "").partition(";")[0]
            return response.status, response.read().decode(), cookie

    def set_clock(self, moment: datetime) -> None:
        assert self.settings.clock_file is not None
        draft = self.settings.clock_file.with_suffix(".new")
        draft.write_text(str((moment - clock.real_now()).total_seconds()))
        draft.replace(self.settings.clock_file)


@contextmanager
def serving(settings: Settings) -> Iterator[Served]:
    names = {"BOOKABLES_HOME": str(settings.home), "BOOKABLES_CLOCK_FILE": str(settings.clock_file)}
    command = [sys.executable, "-m", "bookables", "serve", "--port=0"]
    process = subprocess.Popen(command, env=os.environ | names, stdout=subprocess.PIPE, text=True)
    try:
        yield Served(settings, process)
    finally:
        process.terminate()
        process.wait()


def until(power: Power, count: int) -> None:
    while db.session.scalar(select(func.count(Desktop.id)).filter_by(power=power)) != count:
        stop_reading()
        time.sleep(0.1)
    stop_reading()


def slowest_of_95(values: Sequence[float]) -> float:
    return sorted(values)[round(0.95 * (len(values) - 1))]


def pages(site: Served) -> None:
    password = accounts.new_password()
    accounts.set_password(None, people.get_user("u0"), accounts.hash_password(password))
    _, page, cookie = site.ask("/login", {})
    token = re.findall(r'name="csrf_token"[^>]* value="([^"]+)"', page)[0]
    form = {"Cookie": cookie, "Content-Type": "application/x-www-form-urlencoded"}
    *_, cookie = site.ask("/login", form, f"username=u0&password={password}&csrf_token={token}")
    today = clock.now().date()
    for path in PAGES:
        times = []
        for _ in range(30):
            began = time.perf_counter()
            address = path.format(today=today, next_week=today + timedelta(days=7))
            assert site.ask(address, {"Cookie": cookie})[0] == 200, path
            times.append(time.perf_counter() - began)
        # The first ones compile each process's templates and queries.
        report(f"{path.partition('?')[0]}, 95%", slowest_of_95(times[10:]) * 1000, 100, "ms")


def rush(site: Served, span: Span) -> None:
    tokens = accounts.create_tokens(None, [f"u{n}" for n in range(200)])

    def book(number: int) -> int:
        headers = {"Authorization": f"Bearer {tokens[number]}", "Content-Type": "application/json"}
        body = {"desktop": f"d{number}", "start": str(span.start), "end": str(span.end)}
        return site.ask("/api/v1/bookings", headers, json.dumps(body))[0]

    began = time.perf_counter()
    with ThreadPoolExecutor(50) as pool:
        statuses = Counter(pool.map(book, range(200)))
    report(f"A rush of 200, answered {dict(statuses)}", time.perf_counter() - began, 5, "s")


def start_together(site: Served, span: Span, count: int) -> tuple[float, float]:
    """Seconds to the start calls (95%), and until all run. Cards get time to be prepared."""
    for desktop in fetch_all(select(Desktop).order_by(Desktop.id).limit(count)):
        if not db.session.scalar(
            select(Booking.id).filter_by(desktop=desktop, starts_at=span.start)
        ):
            bookings.book(desktop.owner, desktop.id, span)
    site.set_clock(span.start - 2 * MINUTE)
    unprepared = select(Task.id).filter_by(kind=TaskKind.PREPARE, finished_at=None)
    while db.session.scalar(unprepared.where(Task.due_at < span.start).limit(1)):
        stop_reading()
        time.sleep(0.2)
    site.set_clock(span.start - timedelta(seconds=4))
    until(Power.RUNNING, count)
    running = (clock.now() - span.start).total_seconds()
    calls = fetch_all(select(Task.began_at).filter_by(kind=TaskKind.START, due_at=span.start))
    delay = slowest_of_95([(at - span.start).total_seconds() for at in calls if at])
    site.set_clock(span.end - 2 * MINUTE)
    while db.session.scalar(select(Booking.id).filter_by(state=BookingState.ACTIVE).limit(1)):
        stop_reading()
        time.sleep(0.2)
    return delay, running


def idle(site: Served, seconds: float = 60) -> None:
    def family(pid: int) -> list[int]:
        files = Path(f"/proc/{pid}/task").glob("*/children")
        return [pid, *(p for f in files for c in f.read_text().split() for p in family(int(c)))]

    def used() -> float:
        stats = (
            Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in lasting
        )
        return sum(int(ticks) for stat in stats for ticks in stat[11:15]) / os.sysconf("SC_CLK_TCK")

    first = set(family(site.pid))
    time.sleep(8)
    lasting = first & set(family(site.pid))
    before = used()
    time.sleep(seconds)
    report("Idle, share of a core", 100 * (used() - before) / seconds, 2, "%")
    sums = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in lasting)
    report("Idle, PSS", sum(int(re.findall(r"Pss: +(\d+)", s)[0]) for s in sums) / 1024, 500, "MB")


def report(measure: str, value: float, target: float, unit: str) -> None:
    verdict = "ok" if value <= target else "MISSED"
    click.echo(f"{measure:<52}{value:>8.1f} {unit:<3} target {target:g} {unit:<3} {verdict}")


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(["pages", "starts", "idle"]))
def main(parts: tuple[str, ...]) -> None:
    parts = parts or ("pages", "starts", "idle")
    with tempfile.TemporaryDirectory() as folder:
        (offset := Path(folder, "clock")).write_text("0")
        settings = Settings(Path(folder, "home"), clock_file=offset)
        with open_site(settings):
            build()
            with serving(settings) as site:
                until(Power.STOPPED, DESKTOPS)
                first = clock.now().replace(minute=0, second=0, microsecond=0) + 2 * HOUR
                small, large = (Span(first + n * HOUR, first + (n + 1) * HOUR) for n in (0, 2))
                rush(site, large)
                if "pages" in parts:
                    pages(site)
                if "starts" in parts:
                    report("30 start calls, 95%", start_together(site, small, 30)[0], 1, "s")
                    report("400 all running", start_together(site, large, 400)[1], 15, "s")
                if "idle" in parts:
                    idle(site)


if __name__ == "__main__":
    main()
