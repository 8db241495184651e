"""The search for floating bookings, against brute force and the independent checker."""

from dataclasses import replace
from datetime import UTC
from itertools import product
from random import Random

from bookables.core import floating_placement
from bookables.core.admission import FloatingBooking, Situation, StartKind
from bookables.core.floating_limits import FloatingLimits
from bookables.core.floating_placement import Wanted
from bookables.core.planner.programs import cp_sat
from bookables.core.priorities import RuleTerms
from bookables.core.reseating import plan_reseating
from tests.core.small_sites import GAP, HOUR, ORIGIN, SmallSite, hours
from tests.support.seat_checker import Promise, broken_promises, can_seat, faults

NOW = ORIGIN - HOUR


class FloatingSite(SmallSite):
    """Every booking has a desktop and an owner of its own, and all share one rule."""

    def __init__(self, gpus, budgets=None):
        super().__init__(gpus, budgets)
        self.rule = RuleTerms(0, "default", "default", 0, 0, 1000, max_items=1000)
        # The first start and the last end of each floating booking, and its length.
        self.windows = {}

    def limits(self):
        ledger = self.ledger()
        ledger = replace(ledger, holds=[h._replace(desktop_id=h.booking_id) for h in ledger.holds])
        floating = [
            FloatingBooking(key, hours(first, last), self.rule, key)
            for key, (first, last, _) in self.windows.items()
            if key in self.uses
        ]
        return FloatingLimits(ledger, floating, NOW, UTC)

    def ask(self, use, slack=0, priority=0):
        victims = {key for key in self.uses if self.priorities[key] < priority}
        length = use.end - use.start
        wanted = Wanted([self.demand(use)], hours(use.start, use.end + slack), length * HOUR)
        limits = self.limits()
        situation = Situation(NOW, self.rule, limits.ledger, tuple(wanted.demands))
        limits.add_request(situation, StartKind.CHOSEN, None)
        if found := floating_placement.arrange(limits, wanted, cp_sat, victims):
            assert floating_placement.still_works(limits, found, wanted, victims)
            assert victims >= set(found.displaced)
            self.asked += 1
            self.uses[self.asked] = replace(use, seats=found.placements[0])
            self.priorities[self.asked] = priority
            self.windows[self.asked] = (use.start, use.end + slack, length)
            self.apply(replace(found, times={**found.times, self.asked: found.span}))
        return found

    def apply(self, found):
        for key, span in found.times.items():
            use = self.uses[key]
            use.start, use.end = ((moment - ORIGIN) / HOUR for moment in (span.start, span.end))
        super().apply(found)
        promises = {k: Promise(*self.windows[k], u.start, u.end) for k, u in self.uses.items()}
        assert list(broken_promises({}, promises)) == []
        assert self.within_max_items(self.uses.values())

    def within_max_items(self, uses):
        most = self.rule.max_items
        return all(sum(u.start <= use.start < u.end for u in uses) <= most for use in uses)

    def could_fit(self, use, slack):
        """Tries every whole hour for every booking, and every way of seating them."""
        windows = [self.windows[key] for key in self.uses]
        windows.append((use.start, use.end + slack, use.end - use.start))
        choices = (
            [replace(each, start=at, end=at + length) for at in range(first, last - length + 1)]
            for each, (first, last, length) in zip([*self.uses.values(), use], windows, strict=True)
        )
        return any(
            self.within_max_items(uses) and can_seat(self.gpus, [], uses[::-1], GAP, self.budgets)
            for uses in product(*choices)
        )


def drawn(seed):
    site = FloatingSite.drawn(random := Random(seed))
    site.rule = replace(site.rule, max_items=random.choice([2, 1000, 1000]))
    return site, random


def test_hardly_any_request_is_refused_that_some_choice_of_times_would_fit():
    asked = refused = needless = pushed = 0
    for seed in range(120):
        site, random = drawn(seed)
        while len(site.uses) < 4 and (asked := asked + 1) % 8:
            use, slack = site.draw(random), random.choice([0, 0, 1, 3])
            if found := site.ask(use, slack):
                pushed += bool(found.times)
            else:
                refused, needless = refused + 1, needless + site.could_fit(use, slack)

    assert min(refused, pushed) > 15
    assert needless <= 0.01 * asked


def test_displacing_advancing_and_reseating_keep_every_promise():
    seen = set()
    for seed in range(20):
        site, random = drawn(seed)
        for _ in range(12):
            found = site.ask(site.draw(random), random.choice([0, 2, 5]), random.randrange(3))
            seen |= {"displaced and pushed"} if found and found.displaced and found.times else set()
        for key in list(site.uses)[::3]:
            del site.uses[key]
        before = {key: use.start for key, use in site.uses.items()}
        plan = floating_placement.plan_advances(site.limits())
        assert floating_placement.still_works(site.limits(), plan)
        site.apply(plan)
        assert all(site.uses[key].start < before[key] for key in plan.times)
        assert not plan.displaced
        seen |= {"advanced"} if plan.times else set()

        site.gpus[0].pins.append((1, 3, None))
        limits = site.limits()
        site.apply(plan := plan_reseating(limits.ledger, set(site.uses), limits))
        assert list(faults(site.gpus, list(site.uses.values()), GAP, site.budgets)) == []
        seen |= {"floated from a lost card"} if plan.times else set()

    assert seen == {"displaced and pushed", "advanced", "floated from a lost card"}
