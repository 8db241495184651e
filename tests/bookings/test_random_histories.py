"""Whatever people, admins and time do, the site's seats stay legal and nobody is left untold."""

import shutil
from contextlib import closing
from datetime import timedelta
from itertools import count

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import select

from bookables.db import db, writing
from bookables.models.bookings import Booking
from bookables.models.hardware import Card
from bookables.models.notices_and_events import Notice
from bookables.models.plans import Plan
from bookables.services.bookings import reseating
from tests.support import sites
from tests.support.inline import InlineSite
from tests.support.seat_checker import Gpu, Use, faults

STEP = timedelta(minutes=30)
A40 = {"A40-24Q": (2, "vgpu", 1, ()), "A40-48Q": (1, "vgpu", 1, ())}
A100 = {
    "A100-3-20C": (2, "mig", 4, (0, 4)),
    "A100-2-10C": (3, "mig", 2, (0, 2, 4)),
    "A100-40C": (1, "vgpu", 1, ()),
}
# Desktops d1 to d12. The first four have the higher priority.
PROFILES = [*A40, *list(A100)[::2], *A40, *A40, *A100, "A100-2-10C"]
MAX_ITEMS = {"default": 5, "high": 3}

people, starts, lengths = st.integers(1, len(PROFILES)), st.integers(1, 4), st.integers(1, 4)
picks = st.integers(0, 50)


def document():
    site = sites.campus(profile="A40-24Q", also=["A40-48Q"], cards=2, people=len(PROFILES))
    mig = {"model": "NVIDIA A100-PCIE-40GB", "count": 1, "profiles": list(A100)}
    site["nodes"][0]["simulated_cards"].append(mig)
    for desktop, profile in zip(site["desktops"], PROFILES, strict=True):
        desktop["profile"] = profile
    high = sites.rule("high", priority=9, share={"users": ["u1", "u2", "u3", "u4"]})
    site["rules"] = [
        each | {"forbid_time": 0, "max_time": 240, "max_items": MAX_ITEMS[each["name"]]}
        for each in (sites.rule(), high)
    ]
    return site | {"protected_minutes": 20}


class History(RuleBasedStateMachine):
    def __init__(self, site, seen):
        super().__init__()
        self.site, self.seen, self.now = site, seen, sites.at("08:00")
        self.gpus = {1: Gpu(1, A40), 2: Gpu(1, A40), 3: Gpu(1, A100)}
        self.before, self.cancelled, self.notices = {}, set(), 0

    def teardown(self):
        self.site.close()

    def times(self, start, length):
        start = self.now + start * STEP
        return {"start": start.isoformat(), "end": (start + length * STEP).isoformat()}

    def call(self, method, path, **body):
        status, answer = self.site.api("root", method, path, **body)
        assert status in (200, 201, 204, 409, 422), answer

    def pick(self, number):
        return sorted(self.before)[number % len(self.before)]

    @initialize(random=st.randoms(use_true_random=True))
    def crowd(self, random):
        for person in range(5, len(PROFILES) + 1):
            self.book(person, random.randint(1, 3), random.randint(1, 4), wait=True)

    @rule(person=people, start=starts, length=lengths, wait=st.booleans())
    def book(self, person, start, length, wait):
        self.call("POST", "/bookings", desktop=f"d{person}", wait=wait, **self.times(start, length))

    @rule(person=st.integers(1, 4), start=starts, length=lengths)
    def displace(self, person, start, length):
        times = self.times(start, length)
        self.call("POST", "/bookings", desktop=f"d{person}", displace=True, **times)

    @precondition(lambda self: self.before)
    @rule(number=picks, start=starts, length=lengths, displace=st.booleans())
    def move(self, number, start, length, displace):
        times = self.times(start, length)
        self.call("PATCH", f"/bookings/{self.pick(number)}", displace=displace, **times)

    @precondition(lambda self: self.before)
    @rule(number=picks, length=lengths)
    def extend(self, number, length):
        end = self.before[key := self.pick(number)]["end"] + length * STEP
        self.call("PATCH", f"/bookings/{key}", end=end.isoformat())

    @precondition(lambda self: self.before)
    @rule(number=picks)
    def cancel(self, number):
        self.cancelled.add(key := self.pick(number))
        self.call("DELETE", f"/bookings/{key}")

    @rule(card=st.integers(1, 3), start=starts, length=lengths, number=picks)
    def pin(self, card, start, length, number):
        gpu, start = self.gpus[card], self.now + start * STEP
        end, profile = start + length * STEP, [None, *gpu.profiles][number % 3]
        gpu.pins.append((start.timestamp(), end.timestamp(), profile))
        with self.site.app.app_context(), writing():
            plan = Plan(card_id=card, profile=profile, starts_at=start, ends_at=end, batch="")
            db.session.add(plan)
            reseating.reseat([card], "A plan was pinned.")

    @rule(card=st.integers(1, 3))
    def lose_or_regain_a_card(self, card):
        with self.site.app.app_context(), writing():
            row, pins = db.session.get_one(Card, card), self.gpus[card].pins
            row.removed = not row.removed
            (pins.append if row.removed else pins.remove)((0, float("inf"), None))
            reseating.reseat([card], "A card was lost.")

    @rule()
    def pass_time(self):
        self.now += STEP
        for seconds in (-100, 1):
            self.site.jump(self.now + timedelta(seconds=seconds))

    @invariant()
    def all_is_well(self):
        with self.site.app.app_context():
            rows = {row.id: describe(row) for row in db.session.scalars(select(Booking))}
            told = db.session.scalars(select(Notice.booking_id).order_by(Notice.id)).all()
        holding = [row for row in rows.values() if row["state"] in ("confirmed", "active")]
        unplanned = {key: Gpu(gpu.node, gpu.profiles) for key, gpu in self.gpus.items()}
        assert list(faults(unplanned, [row["use"] for row in holding], gap=300)) == []
        # A session is left running on a card that is pinned or lost.
        coming = [row["use"] for row in holding if row["state"] == "confirmed"]
        assert list(faults(self.gpus, coming, gap=300)) == []
        for row in holding:
            alike = [other["use"] for other in holding if other["rule"] == row["rule"]]
            assert sum(u.start <= row["use"].start < u.end for u in alike) <= MAX_ITEMS[row["rule"]]
        for key, old in self.before.items():
            new = rows[key]
            moved = new["use"].seats != old["use"].seats
            assert not (old["state"] == "active" and moved)
            dropped = new["state"] in ("displaced", "missed", "cancelled")
            if dropped and new["state"] != old["state"] and key not in self.cancelled:
                assert key in told[self.notices :]
            self.seen.add((old["state"], new["state"], moved and old["state"] == "confirmed"))
        self.before, self.notices = rows, len(told)


def describe(row):
    seats = sorted((seat.card_id, seat.slot) for seat in row.seats)
    use = Use(row.resource.profile, row.starts_at.timestamp(), row.ends_at.timestamp(), seats)
    return {"state": row.state, "rule": row.rule.name, "end": row.ends_at, "use": use}


def test_any_history_keeps_the_promises(tmp_path):
    (first := tmp_path / "first").mkdir()
    with closing(InlineSite(first)) as site:
        site.apply(document())
        site.work()
    seen, numbers = set(), count()

    def fresh():
        return History(InlineSite(shutil.copytree(first, tmp_path / str(next(numbers)))), seen)

    budget = settings(max_examples=6, stateful_step_count=25, suppress_health_check=HealthCheck)
    wanted = {
        ("confirmed", "active", False),
        ("confirmed", "confirmed", True),
        ("confirmed", "displaced", False),
        ("displaced", "confirmed", False),
        ("waiting", "confirmed", False),
    }
    # What a seed draws changes with the source, so go on until every turn has been taken.
    for number in range(8):
        run_state_machine_as_test(seed(number)(fresh), settings=budget)
        if seen >= wanted:
            break
    assert seen >= wanted
