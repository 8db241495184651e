"""Ten people ask at once, through several web processes."""

import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from tests.support import racing_web
from tests.support.sites import campus, rule

pytestmark = [pytest.mark.slow, pytest.mark.both_databases]

PEOPLE = 10


def race(live, start, end):
    together = Barrier(PEOPLE)

    def ask(number):
        live.token(f"u{number}")
        together.wait()
        status, body = live.ask(number, start, end)
        return body.get("code", status)

    with ThreadPoolExecutor(PEOPLE) as pool:
        return Counter(pool.map(ask, range(1, PEOPLE + 1)))


def both_races(live, *options):
    live.apply(campus(people=PEOPLE))
    live.start_web(processes=3, program=[sys.executable, racing_web.__file__, *options])
    last_seat = race(live, "10:00", "11:00")
    live.apply(campus(people=PEOPLE, cards=PEOPLE, rules=[rule(max_items=1)]))
    return last_seat, race(live, "12:00", "13:00")


def test_exactly_one_gets_the_last_seat_and_the_last_item(live):
    assert both_races(live) == ({201: 1, "no_capacity": 9}, {201: 1, "max_items": 9})


@pytest.mark.long
def test_without_the_lock_both_races_go_wrong(live, database_url):
    # PostgreSQL overbooks. SQLite notices the stale read, and fails the request.
    symptom = 201 if database_url else "unavailable"
    assert all(answers[symptom] > 1 for answers in both_races(live, "--unlocked"))
