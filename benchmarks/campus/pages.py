"""How long pages take, and how many queries they make."""

import time
from datetime import timedelta

from sqlalchemy import event

from benchmarks.campus.serving import Served, slowest_of_95
from bookables import clock
from bookables.db import close_connections, db
from bookables.web import create_app

# By name: who asks, and for what.
PERSONAL = {
    "My desktops": ("u1", "/"),
    "Calendar": ("u1", "/desktops/2/calendar"),
    "Calendar's week": ("u1", "/desktops/2/calendar/events?start={start}&end={end}"),
}
LISTS = (
    *("bookings", "desktops", "scheduler", "scheduler?tab=past", "people", "events", "priorities"),
    *("priorities/computed", "resources", "devices", "planning"),
)
PAGES = PERSONAL | {f"/admin/{path}": ("u0", f"/admin/{path}") for path in LISTS}
# The first requests compile each process's templates and queries.
WARMING, TIMED = 10, 40


def milliseconds(site: Served, name: str) -> float:
    """95% of the requests took no longer."""
    (username, _), times = PAGES[name], []
    cookie, address = site.cookie_of(username), _address(name)
    for _ in range(WARMING + TIMED):
        began = time.perf_counter()
        assert site.ask(address, cookie)[0] == 200, name
        times.append(time.perf_counter() - began)
    return slowest_of_95(times[WARMING:]) * 1000


def query_counts(site: Served) -> dict[str, int]:
    """Counted in this process, on the served site's database."""
    app, counts = create_app(site.settings), dict.fromkeys(PAGES, 0)

    def count(*_: object) -> None:
        counts[name] += 1

    with app.app_context():
        event.listen(db.engine, "before_cursor_execute", count)
    for name, (username, _) in PAGES.items():
        client = app.test_client(use_cookies=False)
        assert client.get(_address(name), headers=site.cookie_of(username)).status_code == 200
    with app.app_context():
        close_connections()
    return counts


def _address(name: str) -> str:
    start = clock.now().date() + timedelta(days=2)
    return PAGES[name][1].format(start=start, end=start + timedelta(days=7))
