"""Cases in which a large file is tried or saved, or in which many writers wait for the lock."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from flask import Flask

from benchmarks.campus.filling import PROFILE
from benchmarks.fairness.measuring import (
    Bench,
    Case,
    Figure,
    median_seconds,
    next_hour,
    slowest_during,
)
from bookables.application import create_headless_app
from bookables.core.spans import MINUTE, Span
from bookables.db import stop_reading, writing
from bookables.services.people import users

# A command takes about this long to load, before it touches the database.
LOADING_SECONDS = 1.5
WRITERS = 40


def _site_file(bench: Bench) -> str:
    people, desktops = (200, 40) if bench.small else (2000, 400)
    user = '[[users]]\nusername = "new{0}"\ncategory = "c{1}"\ngroups = ["g{1}"]\n'
    desktop = '[[desktops]]\nname = "new{0}"\nowner = "new{0}"\nprofile = "{1}"\n'
    entries = [user.format(n, n % 20) for n in range(people)]
    return "".join([*entries, *(desktop.format(n, PROFILE) for n in range(desktops))])


def _run(bench: Bench, text: str, *command: str) -> None:
    """Runs a command of the site on a file that holds the text."""
    settings = bench.site.settings
    (path := settings.home.parent / "input").write_text(text)
    names = {"BOOKABLES_HOME": str(settings.home), "BOOKABLES_CLOCK_FILE": str(settings.clock_file)}
    program = [sys.executable, "-m", "bookables", *command, str(path)]
    subprocess.run(program, env=os.environ | names, stdout=subprocess.DEVNULL, check=True)


def _check_health(bench: Bench) -> None:
    assert bench.site.ask("/healthz", {})[0] == 200


def _take_lock(app: Flask) -> None:
    with app.app_context(), writing():
        pass


def _during_command(
    bench: Bench, name: str, text: str, command: str, first_user: str | None = None
) -> Iterator[Figure]:
    """Measures /healthz, the wait for the write lock and a desktop's start, during a command.

    If the command saves a `first_user`, the start is measured after that, while the rest is saved.
    """
    check_health = partial(_check_health, bench)
    take_lock = partial(_take_lock, create_headless_app(bench.site.settings))
    quiet_health, quiet_lock = median_seconds(check_health), median_seconds(take_lock)
    quiet_start = bench.undisturbed_lateness()
    bench.prepare_start(number := bench.unused_desktop(), start := next_hour())
    with ThreadPoolExecutor(3) as pool:
        running: Future[None] = pool.submit(_run, bench, text, *command.split())
        health = pool.submit(slowest_during, check_health, running)
        lock = pool.submit(slowest_during, take_lock, running)
        time.sleep(LOADING_SECONDS)
        while first_user and not running.done() and not users.find_user(first_user):
            stop_reading()
            time.sleep(0.05)
        late = bench.lateness(number, start)
        running.result()
    bench.settle()
    yield Figure(f"{name}: a start is late by", late, quiet_start, 2)
    yield Figure(f"{name}: the slowest /healthz", health.result(), quiet_health, 1)
    yield Figure(f"{name}: the longest wait for the write lock", lock.result(), quiet_lock, 2)


def dry_run(bench: Bench) -> Iterator[Figure]:
    """An admin tries a site file of 2,000 new users and 400 new desktops."""
    return _during_command(bench, "apply --dry-run", _site_file(bench), "apply --dry-run")


def apply(bench: Bench) -> Iterator[Figure]:
    """An admin applies that file."""
    return _during_command(bench, "apply", _site_file(bench), "apply", "new0")


def roster(bench: Bench) -> Iterator[Figure]:
    """An admin imports a roster of 20,000 new people."""
    rows = (f"s{n},Student {n},g{n % 200}\n" for n in range(500 if bench.small else 20_000))
    text = "username,name,groups\n" + "".join(rows)
    return _during_command(bench, "users import", text, "users import", "s0")


def waiting_writers(bench: Bench) -> Iterator[Figure]:
    """The write lock is held for two seconds, while 40 people book and another reads a list."""
    numbers = range(10, 10 + WRITERS)
    bench.sign_in("u2", *(f"u{n}" for n in numbers))
    span = Span(start := next_hour() + 20 * 60 * MINUTE, start + MINUTE)

    def read() -> None:
        _check_health(bench)
        assert bench.api("u2", "/bookings")[0] == 200

    undisturbed = median_seconds(read)
    with ThreadPoolExecutor(WRITERS + 2) as pool:
        with writing():
            sent = [pool.submit(bench.book, f"u{n}", f"d{n}", span) for n in numbers]
            held = pool.submit(time.sleep, 2)
            slowest = pool.submit(slowest_during, read, held)
            held.result()
        assert {each.result()[0] for each in sent} <= {201, 409}
    name = f"{WRITERS} writers wait: the slowest /healthz and list"
    yield Figure(name, slowest.result(), undisturbed, 1)


CASES: dict[str, Case] = {
    "waiting-writers": waiting_writers,
    "dry-run": dry_run,
    "apply": apply,
    "roster": roster,
}
