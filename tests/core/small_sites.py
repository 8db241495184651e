"""Sites that are small enough for brute force, on which the planner can be checked."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import combinations

from bookables.core.ledger import CardOffer, Demand, Hold, Ledger, Pin, Shape, Spot
from bookables.core.placement import arrange, still_works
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
                nvlink_group=frozenset(map(str, gpu.links and {key, *gpu.links})),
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
