"""The planner against brute force, on small sites drawn from a seed."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import combinations
from random import Random

import pytest

from bookables.core.availability import free_seats
from bookables.core.ledger import CardOffer, Demand, Hold, Ledger, Pin, Shape, Spot
from bookables.core.placement import Arrangement, arrange, plan_reseating, still_works
from bookables.core.planner import seating
from bookables.core.planner.programs import cp_sat
from bookables.core.spans import Span
from tests.support.seat_checker import Gpu, Use, can_seat, faults

ORIGIN = datetime(2030, 1, 7, tzinfo=UTC)
HOUR = timedelta(hours=1)
GAP = 0.25
EQUAL = {"half": (2, "vgpu", 1, ()), "whole": (1, "vgpu", 1, ())}
SLOW = EQUAL | {"raw": (1, "exclusive", 1, ())}
MIG = {"1g": (3, "mig", 1, (0, 1, 2)), "2g": (2, "mig", 2, (0, 2)), "whole": (1, "vgpu", 1, ())}


def hours(start, end):
    return Span(ORIGIN + start * HOUR, ORIGIN + end * HOUR)


class SmallSite:
    def __init__(self, gpus, budgets=None):
        self.gpus, self.budgets = gpus, budgets or {}
        self.uses, self.priorities, self.fixed, self.asked = {}, {}, set(), 0

    @classmethod
    def drawn(cls, random):
        models = random.choice([[EQUAL], [EQUAL, SLOW], [MIG], [MIG, EQUAL]])
        count = 2 if MIG in models else random.randint(2, 3)
        gpus = {n: Gpu(random.randrange(2), random.choice(models)) for n in range(count)}
        if random.random() < 0.3:
            start = random.randrange(4)
            gpus[0].pins.append((start, start + 1, random.choice([None, "whole"])))
        return cls(gpus, random.choice([None, {0: 3, 1: 3}]))

    def draw(self, random):
        profile = random.choice(sorted({p for gpu in self.gpus.values() for p in gpu.profiles}))
        start, seats = random.randrange(4), [None] * random.choice([1, 1, 1, 1, 2])
        return Use(profile, start, start + random.randint(1, 3), seats, random.randint(1, 2))

    def ledger(self):
        cards = [
            CardOffer(
                key,
                gpu.node,
                {name: profile[0] for name, profile in gpu.profiles.items()},
                tuple(Pin(hours(start, end), name) for start, end, name in gpu.pins),
                shapes={name: Shape(*profile[1:]) for name, profile in gpu.profiles.items()},
            )
            for key, gpu in self.gpus.items()
        ]
        holds = [
            Hold(
                key,
                use.profile,
                hours(use.start, use.end),
                self.gpus[use.seats[0][0]].node,
                tuple(Spot(*seat) for seat in use.seats),
                use.memory,
                self.priorities[key],
                frozenset(self.gpus),
                key in self.fixed,
            )
            for key, use in self.uses.items()
        ]
        return Ledger(cards, holds, self.budgets, changeover=GAP * HOUR)

    def demand(self, use):
        return Demand(use.profile, frozenset(self.gpus), len(use.seats), use.memory)

    def ask(self, use, priority=0):
        victims = {k for k in self.uses if self.priorities[k] < priority and k not in self.fixed}
        request = (self.ledger(), [self.demand(use)], hours(use.start, use.end))
        if found := arrange(*request, cp_sat, victims):
            assert still_works(*request, found, victims)
            self.asked += 1
            self.uses[self.asked] = replace(use, seats=found.placements[0])
            self.priorities[self.asked] = priority
            self.apply(found)
        return found

    def apply(self, found):
        assert self.fixed.isdisjoint([*found.moves, *found.displaced])
        for key, spots in found.moves.items():
            self.uses[key].seats = spots
        for key in found.displaced:
            del self.uses[key]
        assert list(faults(self.gpus, list(self.uses.values()), GAP, self.budgets)) == []

    def could_seat(self, use, without=()):
        fixed = [self.uses[key] for key in self.fixed]
        loose = [u for key, u in self.uses.items() if key not in {*self.fixed, *without}]
        return can_seat(self.gpus, fixed, [use, *loose], GAP, self.budgets)

    def least_loss(self, use, priority):
        """The highest priority hit and the seats lost, at best."""
        lower = [k for k in self.uses if self.priorities[k] < priority and k not in self.fixed]
        sets = [lost for size in range(len(lower) + 1) for lost in combinations(lower, size)]
        return next(
            (self.loss(lost) for lost in sorted(sets, key=self.loss) if self.could_seat(use, lost)),
            None,
        )

    def loss(self, keys):
        highest = max((self.priorities[key] for key in keys), default=-1)
        return highest, sum(len(self.uses[key].seats) for key in keys)


@pytest.mark.parametrize("means", ["all", "the solver alone"])
def test_it_refuses_only_what_no_arrangement_can_hold(means, monkeypatch):
    if means == "the solver alone":
        monkeypatch.setattr(seating.Chain, "run", lambda *_: False)
    refused = moved = 0
    for seed in range(120):
        site = SmallSite.drawn(random := Random(seed))
        for _ in range(7):
            found = site.ask(use := site.draw(random))
            assert found or not site.could_seat(use), (seed, use)
            refused, moved = refused + (not found), moved + bool(found and found.moves)
            if found and random.random() < 0.2:
                site.fixed.add(site.asked)
    assert refused > 100
    assert moved > 10


def test_it_displaces_the_lowest_priority_and_then_the_fewest_seats():
    displacements = 0
    for seed in range(50):
        site = SmallSite.drawn(random := Random(seed))
        for priority in (0, 1, 0, 1, 1, 2, 2):
            use = site.draw(random)
            best, before = site.least_loss(use, priority), dict(site.uses)
            found = site.ask(use, priority)
            lost = found.displaced if found else ()
            highest = max((site.priorities[key] for key in lost), default=-1)
            assert (found and (highest, sum(len(before[k].seats) for k in lost))) == best, seed
            displacements += bool(lost)
    assert displacements > 25


def test_of_equals_the_newest_gives_way():
    site = SmallSite({n: Gpu(0, EQUAL) for n in range(2)})
    for _ in range(4):
        site.ask(Use("half", 0, 2, [None]))

    assert site.ask(Use("half", 1, 2, [None]), priority=1).displaced == (4,)
    assert site.ask(Use("whole", 0, 2, [None]), priority=1).displaced == (2, 3)


def test_repair_leaves_a_legal_site_and_gives_up_the_lowest_priority():
    given_up = 0
    for seed in range(100):
        site = SmallSite.drawn(random := Random(seed))
        for _ in range(6):
            site.ask(site.draw(random))
        site.priorities = {key: random.randrange(3) for key in site.uses}
        site.gpus[0].pins = [(0, 9, None)]
        before = dict(site.uses)
        found = plan_reseating(site.ledger(), {k for k, u in before.items() if 0 in dict(u.seats)})
        site.apply(found)
        for key in found.displaced:
            lower = [k for k in site.uses if site.priorities[k] < site.priorities[key]]
            assert not site.could_seat(before[key], without=lower), seed
            given_up += 1
    assert given_up > 50


def test_small_seats_leave_room_for_large_ones():
    a100 = {
        "1g": (7, "mig", 1, tuple(range(7))),
        "2g": (3, "mig", 2, (0, 2, 4)),
        "4g": (1, "mig", 4, (0,)),
    }
    site = SmallSite({0: Gpu(0, a100)})
    for profile in ("1g", "2g"):
        site.ask(Use(profile, 0, 2, [None]))
    site.fixed = {1, 2}

    largest = site.demand(Use("4g", 0, 2, [None]))
    assert free_seats(site.ledger(), largest, hours(0, 2)) == [(hours(0, 2), 1)]
    assert site.ask(Use("4g", 0, 2, [None])).placements == (((0, 0),),)
    assert [use.seats for use in site.uses.values()][:2] == [((0, 6),), ((0, 4),)]


def test_a_plan_that_has_gone_stale_is_not_trusted():
    site = SmallSite({n: Gpu(0, EQUAL) for n in range(2)})
    site.ask(Use("whole", 0, 2, [None]))
    plan = Arrangement(((Spot(0),),), moves={1: (Spot(1),)})

    def works(arrangement):
        demand = site.demand(Use("whole", 0, 2, [None]))
        return still_works(site.ledger(), [demand], hours(0, 2), arrangement)

    assert works(plan)
    assert not works(replace(plan, moves={}, displaced=(1,)))
    site.fixed = {1}
    assert not works(plan)
    site.fixed = set()
    site.ask(Use("half", 1, 2, [None]))
    assert not works(plan)
