"""python -m benchmarks.classes: previews and books a term on a busy site of 8 cards."""

import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import time as hour
from datetime import timedelta
from functools import partial
from pathlib import Path
from statistics import median

import click

from benchmarks import replays, stored
from benchmarks.workloads import MIXES, generate
from bookables import clock
from bookables.cli.common import open_site
from bookables.core.recurrence import WEEKDAYS, MeetingHours, WeeklyPattern
from bookables.core.spans import Span
from bookables.db import stop_reading
from bookables.services.admin.sitefile.apply import apply_site
from bookables.services.admin.sitefile.schema import check_site
from bookables.services.capacity.replay import ReplayRequest, read_requests
from bookables.services.classes import new_class
from bookables.services.classes.class_changes import CourseDraft
from bookables.services.desktops import desktops
from bookables.services.people import users
from bookables.services.series.dates import Consent
from bookables.settings import Settings

CARDS, WEEKS, SEATS = 8, 15, 30
TARGET_SECONDS = 2
HOURS = (9, 14, 18)
# The stored bookings have priority 1.
PRIORITIES = {"may not displace": 1, "may displace": 500}


def _fill(week: Sequence[ReplayRequest]) -> int:
    """The same replayed week, in each week of the term."""
    placements = replays.measure(CARDS, week).placements
    shifts = (timedelta(weeks=n) for n in range(WEEKS))
    term = [replace(r, span=Span(r.span.start + s, r.span.end + s)) for s in shifts for r in week]
    count = stored.store(stored.make_site(CARDS), term, placements * WEEKS)
    users = [{"username": f"s{n}", "groups": ["class"]} for n in range(SEATS)]
    apply_site(check_site({"users": [*users, {"username": "teacher", "role": "teacher"}]}))
    return count


def _measure(terms: Sequence[WeeklyPattern], name: str, priority: int) -> bool:
    rule = {"name": "teaching", "priority": priority, "share": {"roles": ["teacher"]}}
    apply_site(check_site({"rules": [rule]}))
    teacher = users.get_user("teacher")
    draft = CourseDraft("Class", "class", desktops.templates_for(teacher)[0].name, "A40-4Q")
    create, walls, cpus, fits = partial(new_class.create, teacher, draft), [], [], Counter[str]()
    for term in terms:
        stop_reading()
        wall, cpu = time.perf_counter(), time.process_time()
        fits.update(one.forecast.fit for one in create(term, None).dates)
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    met = max(walls) < TARGET_SECONDS
    click.echo(
        f"  {'met' if met else 'MISSED':7}A teacher who {name}: "
        f"median {median(walls):.2f} s, longest {max(walls):.2f} s; "
        f"CPU {median(cpus):.2f} s, {max(cpus):.2f} s. Dates: "
        + ", ".join(f"{count} {fit}" for fit, count in fits.most_common())
    )
    if priority > 1:
        wall, cpu = time.perf_counter(), time.process_time()
        done = len(create(terms[0], Consent(displace=True)).done)
        took = f"{time.perf_counter() - wall:.1f} s, CPU {time.process_time() - cpu:.1f} s"
        click.echo(f"  {'':7}Making the class and booking {done} dates: {took}")
    return met


@click.command()
@click.option("--csv", type=click.Path(exists=True, path_type=Path), help="Use this week.")
def main(csv: Path | None) -> None:
    week = read_requests(csv.read_bytes()) if csv else generate(MIXES["campus"], CARDS, 1)
    first = min(request.span.start for request in week)
    days = (first.date(), first.date() + timedelta(weeks=WEEKS, days=-1))
    terms = [
        WeeklyPattern(frozenset({weekday}), *days, MeetingHours(hour(start), hour(start + 2)))
        for weekday in (WEEKDAYS.index("tue"), WEEKDAYS.index("thu"))
        for start in HOURS
    ]
    with tempfile.TemporaryDirectory() as folder:
        shift = Path(folder) / "clock"
        shift.write_text(str((first - clock.real_now()).total_seconds() - 86400))
        with open_site(Settings(Path(folder) / "home", None, None, shift)):
            click.echo(
                f"Previews of {WEEKS} weeks of {SEATS} seats, at {len(terms)} times of the week, "
                f"among {_fill(week):,} bookings. The target is {TARGET_SECONDS} s."
            )
            met = [_measure(terms, *each) for each in PRIORITIES.items()]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
