"""The planner against brute force, on small sites drawn from a seed."""

from dataclasses import replace
from random import Random

import pytest

from bookables.core.availability import free_seats
from bookables.core.ledger import Spot
from bookables.core.placement import Arrangement, still_works
from bookables.core.planner import seating
from bookables.core.reseating import plan_reseating
from tests.core.small_sites import EQUAL, SmallSite, hours
from tests.support.seat_checker import Gpu, Use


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
