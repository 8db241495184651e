"""Cases in which many bookings are on the waiting list."""

import statistics
from collections.abc import Iterator
from datetime import timedelta

from benchmarks.fairness.measuring import Bench, Case, Figure, next_hour, seconds
from bookables.core.spans import MINUTE, Span
from bookables.services.admin.sitefile.apply import apply_site
from bookables.services.admin.sitefile.schema import check_site
from bookables.services.bookings import booking_changes
from bookables.services.bookings.waiting_list import MOST_PLACES
from bookables.services.people import users

WARMING, TIMED = 6, 21


def _hour_ahead(hours: int) -> Span:
    start = next_hour() + timedelta(hours=hours)
    return Span(start, start + 60 * MINUTE)


def _booking_milliseconds(bench: Bench, span: Span) -> float:
    """Returns the median time that u6 takes to book the span. Each booking is cancelled again."""
    made: list[int] = []

    def book() -> None:
        made.append(bench.book("u6", "d6", span)[1]["id"])

    times = []
    for _ in range(WARMING + TIMED):
        times.append(seconds(book))
        booking_changes.end(users.get_user("u6"), made.pop())
    return statistics.median(times[WARMING:]) * 1000


def _cancel(booking_ids: list[int]) -> None:
    for booking_id in reversed(booking_ids):
        booking_changes.end(users.get_user("u0"), booking_id)


def max_items(bench: Bench) -> Iterator[Figure]:
    """40 people wait because their rule is full, while someone under another rule books."""
    numbers = range(10, 51)
    names = [f"u{n}" for n in numbers]
    bench.sign_in("u6", *names)
    lab = {"name": "lab", "priority": 5, "forbid_time": 0, "max_items": 1}
    apply_site(check_site({"rules": [lab | {"share": {"users": names}}]}))
    span = _hour_ahead(3)
    undisturbed = _booking_milliseconds(bench, span)
    line = [bench.book(f"u{n}", f"d{n}", span, wait=True)[1] for n in numbers]
    assert [booking["state"] for booking in line] == ["confirmed"] + ["waiting"] * 40
    disturbed = _booking_milliseconds(bench, span)
    _cancel([booking["id"] for booking in line])
    apply_site(check_site({"rules": [lab | {"share": {}}]}))
    name = "40 people wait on max items: another's booking"
    yield Figure(name, disturbed, undisturbed, 2 * undisturbed, "ms")


def many_places(bench: Bench) -> Iterator[Figure]:
    """One person asks to wait 160 times for a GPU that is taken, while another books another."""
    bench.sign_in("u6", "u7", "u8")
    count = 40 if bench.small else 160
    cards = [{"model": "NVIDIA A40", "profiles": ["A40-48Q"]}]
    owners = {"taken": "u8"} | {f"waits{n}": "u7" for n in range(count)}
    desktops = [{"name": d, "owner": owner, "profile": "A40-48Q"} for d, owner in owners.items()]
    node = {"name": "scarce", "uri": "simulated", "simulated_cards": cards}
    apply_site(check_site({"nodes": [node], "desktops": desktops}))
    bench.settle()
    span = _hour_ahead(5)
    undisturbed = _booking_milliseconds(bench, span)
    # No two of the waits have the same span, so none can be judged by the answer for another.
    spans = [span.starting(span.start + timedelta(seconds=20 * n)) for n in range(count)]
    answers = [bench.book("u8", "taken", span)]
    answers += [bench.book("u7", f"waits{n}", spans[n], wait=True) for n in range(count)]
    line = [booking["id"] for status, booking in answers if status == 201]
    assert len(line) > 1, answers[:2]
    disturbed = _booking_milliseconds(bench, span)
    _cancel(line)
    yield Figure(f"One person's {count} waits: places given", len(line) - 1, None, MOST_PLACES, "")
    name = f"One person's {count} waits: a booking of another GPU"
    yield Figure(name, disturbed, undisturbed, 2 * undisturbed, "ms")


CASES: dict[str, Case] = {"max-items": max_items, "many-places": many_places}
