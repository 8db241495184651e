"""What the cases share: a served site, clients of it, stopwatches and the figures they report."""

import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Any

from sqlalchemy import select

from benchmarks.campus.filling import HOUR, USUAL, Size, fill
from benchmarks.campus.serving import Served, serving, until
from bookables import clock
from bookables.cli.common import open_site
from bookables.core.spans import MINUTE, Span
from bookables.models.desktops import Desktop, Power
from bookables.models.hardware import Node
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.services.people import credentials
from bookables.settings import Settings

SMALL = Size(cards=8, people=100, desktops=60, bookings=1000)
# A desktop's start is measured this long after the clock is set, so that the site has settled.
LEAD = timedelta(seconds=2)


@dataclass(frozen=True)
class Figure:
    """One measurement under a disturbance. It meets its target if it is no greater."""

    name: str
    disturbed: float
    # This is None if nothing comparable happens on an undisturbed site.
    undisturbed: float | None
    target: float
    unit: str = "s"


class Bench:
    """Gives the cases the campus benchmark's site, which is made on first use and then shared.

    Person u<n> owns desktop d<n>, and u0 is the admin. With `small`, cases shrink their work too.
    """

    def __init__(self, site: Callable[[], Served], *, small: bool) -> None:
        self._site, self.small = site, small
        self._tokens: dict[str, str] = {}
        self._unused = count(SMALL.desktops - 1, -1)
        self._undisturbed_lateness: float | None = None

    @property
    def site(self) -> Served:
        return self._site()

    def sign_in(self, *usernames: str) -> None:
        """Makes these people's tokens, so that `api` can be called from any thread."""
        self._site()
        new = [name for name in usernames if name not in self._tokens]
        self._tokens |= zip(new, credentials.create_tokens(None, new), strict=True)

    def api(self, username: str, path: str, **body: Any) -> tuple[int, Any]:
        """Sends a GET, or a POST if there is a body. Returns the status and the decoded answer."""
        headers = {"Authorization": f"Bearer {self._tokens[username]}"}
        headers["Content-Type"] = "application/json"
        sent = json.dumps(body, default=str) if body else None
        status, text, _ = self.site.ask(f"/api/v1{path}", headers, sent)
        return status, json.loads(text)

    def book(self, username: str, desktop: str, span: Span, **more: Any) -> tuple[int, Any]:
        times = {"start": span.start, "end": span.end}
        return self.api(username, "/bookings", desktop=desktop, **times, **more)

    def settle(self) -> None:
        """Waits until the workers have created every desktop."""
        until(0, select(Desktop.id).filter_by(power=Power.NOT_CREATED))

    def unused_desktop(self) -> int:
        """Returns the number of a desktop that no case has booked yet."""
        return next(self._unused)

    def undisturbed_lateness(self) -> float:
        """Returns how late a desktop runs when nothing disturbs the site. It is measured once."""
        if self._undisturbed_lateness is None:
            self.prepare_start(number := self.unused_desktop(), start := next_hour())
            self._undisturbed_lateness = self.lateness(number, start)
        return self._undisturbed_lateness

    def prepare_start(self, number: int, start: datetime) -> None:
        """Books desktop d<number> from `start`, and moves the clock on until it is prepared."""
        self.sign_in(f"u{number}")
        status, booking = self.book(f"u{number}", f"d{number}", Span(start, start + 30 * MINUTE))
        assert status == 201, booking
        self.site.set_clock(start - 2 * MINUTE)
        waiting = {"booking_id": booking["id"], "state": TaskState.PENDING}
        until(0, select(Task.id).filter_by(kind=TaskKind.PREPARE, **waiting))

    def lateness(self, number: int, start: datetime) -> float:
        """Moves the clock to just before a prepared start, and returns how late the desktop ran."""
        self.site.set_clock(start - LEAD)
        until(1, select(Desktop.id).filter_by(name=f"d{number}", power=Power.RUNNING))
        return (clock.now() - start).total_seconds()


# A case disturbs a site, and yields what it measured. It leaves the shared site usable.
Case = Callable[[Bench], Iterator[Figure]]


@contextmanager
def campus(*, small: bool) -> Iterator[Served]:
    """Fills and serves a site, inside an application context for its database."""
    with tempfile.TemporaryDirectory() as folder:
        (offset := Path(folder, "clock")).write_text("0")
        settings = Settings(Path(folder, "home"), clock_file=offset)
        with open_site(settings):
            fill(SMALL if small else USUAL)
            filled = clock.real_now()
            with serving(settings) as site:
                until(0, select(Desktop.id).where(Desktop.power != Power.STOPPED))
                until(0, select(Node.id).where(Node.polled_at < filled))
                yield site


def next_hour() -> datetime:
    """Returns a whole hour that is at least ten minutes away on the site's clock."""
    return (clock.now() + 10 * MINUTE).replace(minute=0, second=0, microsecond=0) + HOUR


def seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def median_seconds(action: Callable[[], object], times: int = 15) -> float:
    return statistics.median(seconds(action) for _ in range(times))


def slowest_during(action: Callable[[], object], *work: Future[Any]) -> float:
    """Repeats the action, with short pauses, until the work is done. Returns its longest time."""
    slowest = seconds(action)
    while not all(each.done() for each in work):
        time.sleep(0.1)
        slowest = max(slowest, seconds(action))
    return slowest
