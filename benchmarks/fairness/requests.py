"""Cases in which one person sends many requests."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from benchmarks.fairness.measuring import (
    Bench,
    Case,
    Figure,
    median_seconds,
    next_hour,
    slowest_during,
)
from bookables import clock
from bookables.core.recurrence import MAX_DATES, WEEKDAYS
from bookables.core.spans import MINUTE, Span
from bookables.services.desktops import desktops
from bookables.services.people import users

AT_ONCE = 32


def previews(bench: Bench) -> Iterator[Figure]:
    """One person asks for 32 previews of the longest series at once, while another reads a list."""
    bench.sign_in("u1", "u2")
    first = clock.now().date() + timedelta(days=2)
    last = first + timedelta(days=(20 if bench.small else MAX_DATES) - 1)
    series = {"weekdays": WEEKDAYS, "start": "10:00", "end": "11:00"}

    def preview() -> int:
        path = "/desktops/d1/series?dry_run=true"
        return bench.api("u1", path, first_day=first, last_day=last, **series)[0]

    def read_list() -> None:
        assert bench.api("u2", "/bookings")[0] == 200

    undisturbed = median_seconds(read_list)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        sent = [pool.submit(preview) for _ in range(AT_ONCE)]
        slowest = slowest_during(read_list, *sent)
    statuses = {each.result() for each in sent}
    assert 200 in statuses and statuses <= {200, 429}, statuses
    yield Figure("32 previews at once: another's slowest list", slowest, undisturbed, 1)


def short_bookings(bench: Bench) -> Iterator[Figure]:
    """One person asks for 1,000 spans of 50 ms, and then books 1,000 of the shortest length.

    These begin just before another person's start, and go on past it.
    """
    bench.sign_in("u3")
    count = 20 if bench.small else 1000
    undisturbed = bench.undisturbed_lateness()

    def accepted(length: timedelta) -> int:
        first = start - 3 * length
        spans = (Span(first + n * length, first + (n + 1) * length) for n in range(count))
        with ThreadPoolExecutor(2) as pool:
            return sum(pool.map(lambda span: bench.book("u3", "d3", span)[0] == 201, spans))

    start = next_hour()
    yield Figure("Spans of 50 ms: accepted", accepted(timedelta(milliseconds=50)), None, 0, "")
    assert accepted(MINUTE) == count
    bench.prepare_start(number := bench.unused_desktop(), start)
    late = bench.lateness(number, start)
    owner = users.get_user("u3")
    desktops.delete(owner, desktops.get_named(owner, "d3").id)
    yield Figure(f"{count:,} one-minute bookings: another's start, late by", late, undisturbed, 2)


CASES: dict[str, Case] = {"previews": previews, "short-bookings": short_bookings}
