"""Whatever people, admins and time do, the site keeps its promises.

Seats stay legal. Whatever is confirmed starts when its time comes. A change does what its preview
showed. Whoever loses a booking is told at once, and nobody loses one to an equal or lower priority.
A floating booking stays whole and in its window, and stays put once its time is fixed.
"""

import shutil
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain
from random import Random

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import select
from sqlalchemy.orm import joinedload

from bookables.db import db
from bookables.models.bookings import Booking
from bookables.models.hardware import Card, Resource
from bookables.models.notices_and_events import Notice
from bookables.models.plans import Plan
from bookables.services.base.site import get_site
from bookables.services.changes.campus_sign_in import sync_account
from bookables.services.people.campus_accounts import CampusPerson
from tests.support import random_changes, sites, teaching
from tests.support.admin_api import admin
from tests.support.inline import InlineSite
from tests.support.random_changes import GROUPS, STEP
from tests.support.seat_checker import Gpu, Promise, Use, broken_promises, faults

A40 = {"A40-24Q": (2, "vgpu", 1, ()), "A40-48Q": (1, "vgpu", 1, ())}
A100 = {
    "A100-3-20C": (2, "mig", 4, (0, 4)),
    "A100-2-10C": (3, "mig", 2, (0, 2, 4)),
    "A100-40C": (1, "vgpu", 1, ()),
}
GPUS = {1: Gpu(1, A40), 2: Gpu(1, A40), 3: Gpu(1, A100)}
KINDS_IN_MODE = {None: ("vgpu", "mig"), "time_slicing": ("vgpu",), "mig": ("mig",), "exclusive": ()}
# These are the profiles of desktops d1 to d12. The first four have the higher priority.
PROFILES = [*A40, *list(A100)[::2], *A40, *A40, *A100, "A100-2-10C"]
# A change can share the shipped rule for admins, under which a waiting booking may then get a seat.
MAX_ITEMS = {"default": 6, "high": 3, "exam": 3, "admins": 1000}
PROTECTED_MINUTES = 20
HOLDING = ("confirmed", "active")
LOSSES = ("ended", "cancelled", "displaced", "missed")

people, starts, lengths = st.integers(1, len(PROFILES)), st.integers(1, 4), st.integers(1, 4)
picks, randoms = st.integers(0, 50), st.randoms(use_true_random=True)


def set_up(site):
    """Builds a site on which access comes through a group, a category, a role and the campus."""
    document = sites.campus(profile="A40-24Q", also=["A40-48Q"], cards=2, people=len(PROFILES))
    mig = {"model": "NVIDIA A100-PCIE-40GB", "count": 1, "profiles": list(A100)}
    document["nodes"][0]["simulated_cards"].append(mig)
    for desktop, profile in zip(document["desktops"], PROFILES, strict=True):
        desktop["profile"] = profile
    for user in document["users"]:
        user["groups"] = ["lab"] if user["username"] in ("u2", "u8") else []
    document["users"] += [{"username": f"t{n}", "role": "teacher"} for n in (1, 2)]
    document["users"] += teaching.students(1, 1)
    high = sites.rule("high", priority=9, share={"users": ["u1", "u2", "u3", "u4"]})
    exam = sites.rule("exam", rule="exam", priority=5, share={"users": ["u5", "u9"]})
    document["rules"] = [
        each | {"forbid_time": 0, "max_time": 240, "max_items": MAX_ITEMS[each["name"]]}
        for each in (sites.rule(), high, exam)
    ]
    document["resources"] = [{"profile": "A40-48Q", "share": {"groups": ["lab"]}}]
    site.apply(document | {"protected_minutes": PROTECTED_MINUTES})
    admin(site, "POST", "/pools", name="Open", share={"categories": ["default"]})
    admin(site, "POST", "/pools", name="Lab", share={"groups": ["lab"]})
    admin(site, "PATCH", "/cards/1", pool_id=1)
    admin(site, "POST", "/group-mappings", directory_group="staff", group="lab")
    site.pages("root").post("/admin/people/7/campus", expected="y")
    with site.app.app_context():
        sync_account(CampusPerson("ldap", "6", "u6", groups=["staff"]))
    today = {"weekdays": ["mon"], "first_day": sites.DAY, "last_day": sites.DAY}
    hours = {"start": "10:00", "end": "10:30", "head_start": 0}
    teaching.book_class(site, profile="A40-24Q", co_teachers=["t2"], **today, **hours)
    site.work()


@dataclass(frozen=True)
class Row:
    """What the invariants need to know about one booking."""

    state: str
    is_ending: bool
    owner_id: int
    organiser_id: int | None
    rule: str
    start: datetime
    end: datetime
    use: Use
    priority: int
    floats: bool

    @classmethod
    def of(cls, row):
        seats = sorted((seat.card_id, seat.slot) for seat in row.seats)
        times = (row.starts_at.timestamp(), row.ends_at.timestamp())
        use = Use(row.resource.profile, *times, seats, row.memory_mib)
        people, is_ending = (row.owner_id, row.organiser_id), row.end_reason is not None
        return cls(
            row.state,
            is_ending,
            *people,
            row.rule.name,
            row.starts_at,
            row.ends_at,
            use,
            row.priority,
            row.floats,
        )


def outcome(old, new):
    """Returns what has happened to a booking, in the words of a change's effects, or None."""
    if new.state != old.state and new.state in LOSSES:
        return new.state
    if old.state == "active" and new.is_ending and not old.is_ending:
        return "ended" if new.end < old.end else None
    if new.organiser_id != old.organiser_id:
        return "handed_over"
    cards = [[card for card, _ in row.use.seats] for row in (old, new)]
    moved = cards[0] != cards[1] or old.start != new.start
    return "moved" if old.state == new.state == "confirmed" and moved else None


class History(RuleBasedStateMachine):
    def __init__(self, site, kinds, seen, passed):
        super().__init__()
        self.site, self.seen, self.passed, self.now = site, seen, passed, sites.at("08:00")
        self.untried, self.cancelled, self.in_step = list(kinds), set(), True
        self.rows, self.notices = self.read()
        # The window and the length that each floating booking was asked with, in seconds.
        self.windows, self.promises = {}, {}

    def teardown(self):
        """Unless a check has failed, makes the remaining changes, and lets some bookings start."""
        with closing(self.site):
            if self.in_step:
                return
            while self.untried:
                self.change_the_site()
            for _ in range(3):
                self.pass_time()
                self.all_is_well()
            self.passed.append(self)

    def read(self):
        with self.site.app.app_context():
            query = select(Booking).options(joinedload(Booking.seats))
            rows = {row.id: Row.of(row) for row in db.session.scalars(query).unique()}
            told = select(Notice.user_id, Notice.booking_id).order_by(Notice.id)
            return rows, db.session.execute(told).all()

    def observe(self):
        """Reads the site again, checks that every loser was told, and returns what happened."""
        self.in_step = True
        (before, known), (self.rows, self.notices) = (self.rows, len(self.notices)), self.read()
        told, happened = self.notices[known:], {}
        for key, old in before.items():
            new = self.rows[key]
            assert old.state != "active" or new.use.seats == old.use.seats
            assert new.use.profile == old.use.profile
            self.seen.add((old.state, new.state))
            if found := outcome(old, new):
                happened[key] = found
                self.seen.add(found)
            if found in LOSSES and key not in self.cancelled:
                # A class's notice covers all of its dates, and so names no booking.
                named = (key, None) if old.organiser_id else (key,)
                assert any((old.owner_id, each) in told for each in named), f"untold: {key} {found}"
            if key in self.windows and new.state == "confirmed":
                assert old.floats <= new.floats or (old.owner_id, key) in told, f"untold: {key}"
                if new.start != old.start:
                    self.seen.add("floated later" if new.start > old.start else "floated earlier")
        self.check_promises()
        return happened

    def check_promises(self):
        earlier, notice = self.promises, timedelta(minutes=PROTECTED_MINUTES)
        self.promises = {
            key: Promise(*window, row.use.start, row.use.end, fixed=not row.floats)
            for key, window in self.windows.items()
            if (row := self.rows[key]).state in HOLDING and not row.is_ending
        }
        # One that is this near must stay put even before the scheduler has marked it as fixed.
        near = (self.site.now + notice).timestamp()
        assert all(
            self.promises.get(k, p).start == p.start for k, p in earlier.items() if p.start <= near
        )
        assert list(broken_promises(earlier, self.promises)) == []
        self.seen.update("time fixed" for promise in self.promises.values() if promise.fixed)

    def times(self, start, length):
        start = self.now + start * STEP
        return {"start": start.isoformat(), "end": (start + length * STEP).isoformat()}

    def call(self, method, path, **body):
        status, answer = self.site.api("root", method, path, **body)
        assert status in (200, 201, 204, 409, 422), answer
        if status == 200:
            # The booking's times are now its owner's own choice.
            self.windows.pop(answer["id"], None)
        before, (rows, _) = self.rows, self.read()
        for key, old in before.items():
            if (old.state, rows[key].state) == ("confirmed", "displaced"):
                assert old.priority < answer["priority"], f"{key} was lost to no higher priority"
        return answer if status == 201 else None

    def pick(self, number):
        return sorted(self.rows)[number % len(self.rows)]

    @initialize(random=randoms)
    def crowd(self, random):
        self.random = random
        random.shuffle(self.untried)
        for person in (6, 7):
            self.book_floating(person, 2, random.randint(1, 2), random.randint(3, 8), False, False)
        for person in (2, *range(5, len(PROFILES) + 1)):
            self.book(person, random.randint(1, 3), random.randint(1, 4), wait=True)

    @rule(person=people, start=starts, length=lengths, wait=st.booleans())
    def book(self, person, start, length, wait):
        self.call("POST", "/bookings", desktop=f"d{person}", wait=wait, **self.times(start, length))

    @rule(
        person=people,
        start=starts,
        length=lengths,
        slack=st.integers(1, 8),
        wait=st.booleans(),
        displace=st.booleans(),
    )
    def book_floating(self, person, start, length, slack, wait, displace):
        asked = self.times(start, length) | {"finish_by": self.times(start, length + slack)["end"]}
        options = {"desktop": f"d{person}", "wait": wait, "displace": displace}
        if made := self.call("POST", "/bookings", **asked, **options):
            first, end, last = (datetime.fromisoformat(at).timestamp() for at in asked.values())
            self.windows[made["id"]] = (first, last, end - first)

    @rule(person=people, profile=st.sampled_from([*A40, *A100]), start=starts, length=lengths)
    def book_another_gpu(self, person, profile, start, length):
        times = self.times(start, length)
        self.call("POST", "/bookings", desktop=f"d{person}", profile=profile, wait=True, **times)

    @rule(person=st.integers(1, 4), start=starts, length=lengths)
    def displace(self, person, start, length):
        times = self.times(start, length)
        self.call("POST", "/bookings", desktop=f"d{person}", displace=True, **times)

    @rule(number=picks, start=starts, length=lengths, displace=st.booleans())
    def move(self, number, start, length, displace):
        times = self.times(start, length)
        self.call("PATCH", f"/bookings/{self.pick(number)}", displace=displace, **times)

    @rule(number=picks, length=lengths)
    def extend(self, number, length):
        end = self.rows[key := self.pick(number)].end + length * STEP
        self.call("PATCH", f"/bookings/{key}", end=end.isoformat())

    @rule(number=picks)
    def cancel(self, number):
        self.cancelled.add(key := self.pick(number))
        self.call("DELETE", f"/bookings/{key}")

    @rule()
    def change_the_site(self):
        kinds, self.untried = self.untried[:2], self.untried[2:]
        for kind in kinds:
            self.preview_and_make(kind.__name__, kind(self.site, self.random))
            self.all_is_well()
            if kind in (random_changes.host_reserve, random_changes.drain):
                random_changes.undo_shortages(self.site)
                self.all_is_well()

    def preview_and_make(self, name, change):
        self.in_step = True
        preview = change(True)
        assert self.read() == (self.rows, self.notices), f"the dry run of {name} saved something"
        reported, happened = change(False), self.observe()
        if preview is not None:
            assert reported in (preview, None), f"{name} differs from its preview"
            # These two outcomes leave the booking as it is.
            shown = {k: v for k, v in preview.items() if v not in ("finishes", "stricter_timeout")}
            assert shown == happened, f"{name} differs from its preview"
        self.seen.add(name)

    @rule()
    def pass_time(self):
        self.now += STEP
        for seconds in (-100, 1):
            self.site.set_clock(self.now + timedelta(seconds=seconds))
            self.work()

    def work(self):
        """Lets the scheduler and the workers run, which must cost no confirmed booking its seat."""
        promised = [key for key, row in self.rows.items() if row.state == "confirmed"]
        self.site.work()
        self.observe()
        lost = {
            key: self.rows[key].state for key in promised if self.rows[key].state not in HOLDING
        }
        assert not lost, f"confirmed, but did not start: {lost}"

    def due(self):
        now = self.site.now
        return [key for key, r in self.rows.items() if r.state == "confirmed" and r.start <= now]

    @invariant()
    def all_is_well(self):
        self.observe()
        # A start may have to wait for the seat's last device to be removed, and then look again.
        for _ in range(2):
            if self.due():
                self.site.advance(3)
                self.work()
        assert not self.due(), f"confirmed, but did not start: {self.due()}"
        holding = [row for row in self.rows.values() if row.state in HOLDING]
        assert list(faults(GPUS, [row.use for row in holding], gap=300)) == []
        for row in holding:
            alike = [other.use for other in holding if other.rule == row.rule]
            assert sum(u.start <= row.use.start < u.end for u in alike) <= MAX_ITEMS[row.rule]
        # A session runs on when its card changes, so only later bookings must suit the card.
        with self.site.app.app_context():
            assert_offered([row.use for row in holding if row.state == "confirmed"])
        self.in_step = False


def assert_offered(uses):
    """Checks these bookings against what the admins have said about the cards and the memory."""
    gpus, site, plans = {}, get_site(), db.session.scalars(select(Plan)).all()
    for card in db.session.scalars(select(Card)):
        enabled = {row.profile for row in card.profiles if row.enabled}
        closed = card.removed or card.faulty or card.node.drained
        kinds = () if closed else KINDS_IN_MODE[card.chosen_mode]
        offered = {
            n: p for n, p in GPUS[card.id].profiles.items() if n in enabled and p[1] in kinds
        }
        own = (plan for plan in plans if plan.card_id == card.id)
        pins = [
            (plan.starts_at.timestamp(), plan.ends_at.timestamp(), plan.profile) for plan in own
        ]
        gpus[card.id], memory = Gpu(1, offered, pins), card.node.memory_mib - site.host_reserve_mib
    assert list(faults(gpus, uses, site.changeover_minutes * 60, {1: memory})) == []
    for resource in db.session.scalars(select(Resource).where(Resource.seat_cap.is_not(None))):
        alike = [use for use in uses if use.profile == resource.profile]
        for use in alike:
            assert sum(u.start <= use.start < u.end for u in alike) <= resource.seat_cap


@pytest.fixture
def explore(tmp_path):
    """Returns a function that runs some histories, and returns all that has been seen so far."""
    (folder := tmp_path / "site").mkdir()
    with closing(InlineSite(folder)) as first:
        set_up(first)
    saved, seen = shutil.copytree(folder, tmp_path / "saved"), set()

    def run(number, groups, histories, steps):
        passed = []

        def fresh():
            shutil.rmtree(folder)
            shutil.copytree(saved, folder)
            # One application serves every history, so that its queries are compiled only once.
            site = InlineSite(folder, app=first.app)
            # The groups take turns. A history that fails keeps its group when it is replayed.
            return History(site, groups[len(passed) % len(groups)], seen, passed)

        budget = settings(
            max_examples=histories,
            stateful_step_count=steps,
            suppress_health_check=HealthCheck,
            phases=[Phase.generate],
            report_multiple_bugs=False,
        )
        run_state_machine_as_test(seed(number)(fresh), settings=budget)
        return seen

    return run


WANTED = {
    *[("confirmed", "active"), ("displaced", "confirmed"), ("waiting", "confirmed")],
    *["moved", "displaced", "cancelled", "floated later", "floated earlier", "time fixed"],
}


def test_any_history_keeps_the_promises(explore):
    wanted = WANTED | {kind.__name__ for kind in chain(*GROUPS)}
    # What a seed draws changes with the source, so go on until everything has been seen.
    for number in range(4):
        if (seen := explore(number, GROUPS, histories=len(GROUPS), steps=18)) >= wanted:
            break
    assert seen >= wanted


@pytest.mark.slow
@pytest.mark.long
def test_long_histories_that_mix_every_kind_of_change(explore):
    everything = list(chain(*GROUPS))
    groups = [Random(number).sample(everything, 8) for number in range(15)]
    assert explore(0, groups, histories=len(groups), steps=30) >= WANTED
