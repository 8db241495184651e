"""python -m benchmarks.rush: a rush for too few seats, today and on the released version.

Each version makes and serves the site with its own commands, so neither knows of the other.
"""

import http.client
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from typing import Any

import click

from benchmarks.campus.bursts import AT_A_TIME, PEOPLE
from benchmarks.workloads import MODEL, SEATS
from tests.support.release import RELEASE, REPOSITORY, unpack_release

PROFILE, CARDS, TARGET = "A40-4Q", 8, 3
MOST_SECONDS_TO_START = 300
SEATS_IN_ALL = CARDS * SEATS[PROFILE]
SITE_FILE = f"""
[[nodes]]
name = "node"
uri = "simulated"
simulated_cards = [{{ model = "{MODEL}", count = {CARDS}, profiles = {json.dumps([*SEATS])} }}]
""" + "".join(
    f"""
[[users]]
username = "u{n}"

[[desktops]]
name = "d{n}"
owner = "u{n}"
profile = "{PROFILE}"
"""
    for n in range(PEOPLE)
)


@dataclass(frozen=True)
class Site:
    """A site that is being served, and each person's API token."""

    pid: int
    port: int
    tokens: list[str]

    def ask(self, person: int, path: str, body: object = None) -> tuple[int, Any]:
        headers = {"Authorization": f"Bearer {self.tokens[person]}"}
        headers["Content-Type"] = "application/json"
        method, text = ("POST", json.dumps(body)) if body else ("GET", None)
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as link:
            link.request(method, f"/api/v1{path}", text, headers)
            response = link.getresponse()
            return response.status, json.load(response)


@contextmanager
def serving(source: Path, folder: Path) -> Iterator[Site]:
    """Serves the site from this source, once all of its desktops have been made."""
    folder.mkdir()
    (site_file := folder / "site.toml").write_text(SITE_FILE)
    names = {"BOOKABLES_HOME": str(folder / "home"), "PYTHONPATH": str(source)}
    options: dict[str, Any] = {"cwd": source, "env": os.environ | names, "text": True}
    command = [sys.executable, "-m", "bookables"]
    subprocess.check_output([*command, "apply", site_file], **options)
    people = [f"u{n}" for n in range(PEOPLE)]
    tokens = subprocess.check_output([*command, "token", "create", *people], **options).split()
    process = subprocess.Popen([*command, "serve", "--port=0"], stdout=subprocess.PIPE, **options)
    try:
        assert process.stdout is not None
        site = Site(process.pid, int(process.stdout.readline().rpartition(":")[2]), tokens)
        deadline = time.monotonic() + MOST_SECONDS_TO_START
        for person in range(PEOPLE):
            while (state := site.ask(person, f"/desktops/d{person}")[1]["state"]) != "stopped":
                assert time.monotonic() < deadline, f"d{person} is still {state}"
                time.sleep(0.5)
        yield site
    finally:
        process.terminate()
        process.wait()


def rush(site: Site, days_ahead: int) -> float:
    """Has everyone ask for the same hour, and returns the seconds until all are answered."""
    start = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) + timedelta(days_ahead)
    times = {"start": start.isoformat(), "end": (start + timedelta(hours=1)).isoformat()}

    def book(person: int) -> tuple[int, Any]:
        return site.ask(person, "/bookings", times | {"desktop": f"d{person}"})

    began = time.perf_counter()
    with ThreadPoolExecutor(AT_A_TIME) as pool:
        answers = list(pool.map(book, range(PEOPLE)))
    seconds = time.perf_counter() - began
    by_card = Counter(body["card_ids"][0] for status, body in answers if status == 201)
    assert list(by_card.values()) == [SEATS[PROFILE]] * CARDS, by_card
    offers = Counter(len(body["times"]) for status, body in answers if status == 409)
    assert offers == {3: PEOPLE - SEATS_IN_ALL}, offers
    return seconds


@click.command()
@click.option("--rounds", default=3, type=click.IntRange(1), show_default=True)
def main(rounds: int) -> None:
    """Exits with 1 if today's code is not three times as fast as the release."""
    click.echo(
        f"{PEOPLE} people, {AT_A_TIME} at a time, ask for the same hour of {SEATS_IN_ALL} seats. "
        f"{PEOPLE - SEATS_IN_ALL} are refused, each with three other times.\n"
        "The two versions take turns, and each round is for another day."
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(unpack_release(Path(folder, "source")), Path(folder, "released")) as released,
        serving(REPOSITORY, Path(folder, "today")) as today,
    ):
        ratios = []
        for number in range(1, rounds + 1):
            before, now = rush(released, 2 * number), rush(today, 2 * number)
            ratios.append(before / now)
            click.echo(f"  {RELEASE[:7]} {before:.2f} s, today {now:.2f} s: {before / now:.2f}")
    met = median(ratios) >= TARGET
    verdict = "met" if met else "MISSED"
    click.echo(f"  {verdict:7}{median(ratios):.2f} times as fast at the median, against {TARGET}")
    sys.exit(not met)


if __name__ == "__main__":
    main()
