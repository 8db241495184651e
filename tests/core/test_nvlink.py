"""The planner never splits an NVLink group, and loses no room to that but what the rule costs."""

from dataclasses import replace
from random import Random

import pytest

from bookables.core.availability import free_seats
from bookables.core.ledger import Spot
from bookables.core.placement import Arrangement, arrange, still_works
from bookables.core.planner import seating
from bookables.core.planner.programs import cp_sat
from bookables.core.reseating import plan_reseating
from tests.core.small_sites import SmallSite, hours
from tests.support.seat_checker import Gpu, Use, faults

PROFILES = {"half": (2, "vgpu", 1, ()), "raw": (1, "exclusive", 1, ())}
# Each layout has the sizes of the groups on each node.
LAYOUTS = [[(2, 1)], [(1, 2, 1)], [(2, 2)], [(3, 1)], [(2,), (1, 1)], [(2, 1), (2,)]]


def linked_gpus(layout):
    gpus = {}
    for node, sizes in enumerate(layout):
        for size in sizes:
            group = frozenset(range(len(gpus), len(gpus) + size))
            gpus |= {key: Gpu(node, PROFILES, links=group - {key}) for key in sorted(group)}
    return gpus


class LinkedSite(SmallSite):
    @classmethod
    def drawn(cls, random):
        gpus = linked_gpus(random.choice(LAYOUTS))
        if random.random() < 0.15:
            del gpus[random.choice(list(gpus))]
        if random.random() < 0.3:
            start, pinned = random.randrange(4), random.choice([None, "half", "raw"])
            random.choice(list(gpus.values())).pins.append((start, start + 1, pinned))
        return cls(gpus, random.choice([None, None, {0: 3, 1: 3}]))

    def draw(self, random):
        profile, count = random.choice([("half", 1), ("raw", 1), *[("raw", 2)] * 2, ("raw", 3)])
        start = random.randrange(4)
        return Use(profile, start, start + random.randint(1, 2), [None] * count, 1)

    def on_links(self, key):
        use = self.uses[key]
        return use.profile == "raw" and any(self.gpus[card].links for card, _ in use.seats)


def raw(count, start=0, end=2):
    return Use("raw", start, end, [None] * count)


def test_the_checker_sees_a_split():
    gpus = linked_gpus([(2, 1)])

    def found(profile, *cards):
        return list(faults(gpus, [Use(profile, 0, 1, [(card, None) for card in cards])]))

    assert found("raw", 0, 1) == found("raw", 2) == found("half", 0) == []
    assert all("splits" in found("raw", *cards)[0] for cards in ([0], [1, 2]))


@pytest.mark.parametrize("means", ["all", "the solver alone", "no solver"])
def test_it_refuses_only_what_no_arrangement_of_whole_groups_can_hold(means, monkeypatch):
    if means == "the solver alone":
        monkeypatch.setattr(seating.Chain, "run", lambda *_: False)
    if means == "no solver":
        monkeypatch.setattr(seating, "repack", lambda *_: False)
    refused = on_links = moved = 0
    for seed in range(100):
        site = LinkedSite.drawn(random := Random(seed))
        for _ in range(6):
            found = site.ask(use := site.draw(random))
            assert found or not site.could_seat(use), (seed, use)
            refused += not found
            on_links += bool(found and site.on_links(site.asked))
            moved += bool(found and found.moves)
            if found and random.random() < 0.2:
                site.fixed.add(site.asked)
    assert min(refused, on_links) > 100
    assert moved > 10


def test_displacement_frees_whole_groups_at_the_least_loss():
    displacements = 0
    for seed in range(40):
        site = LinkedSite.drawn(random := Random(seed))
        for priority in (0, 1, 0, 1, 2, 2):
            use = site.draw(random)
            best, before = site.least_loss(use, priority), dict(site.uses)
            found = site.ask(use, priority)
            lost = found.displaced if found else ()
            highest = max((site.priorities[key] for key in lost), default=-1)
            assert (found and (highest, sum(len(before[k].seats) for k in lost))) == best, seed
            displacements += bool(lost and site.on_links(site.asked))
    assert displacements > 10


def test_links_that_are_found_later_leave_no_booking_on_half_a_group():
    moved = given_up = 0
    for seed in range(80):
        site = LinkedSite.drawn(random := Random(seed))
        linked = site.gpus
        site.gpus = {key: replace(gpu, links=frozenset()) for key, gpu in linked.items()}
        for _ in range(5):
            site.ask(site.draw(random))
        site.gpus, before = linked, dict(site.uses)
        found = plan_reseating(site.ledger(), set(filter(site.on_links, site.uses)))
        site.apply(found)
        assert not any(site.could_seat(before[key]) for key in found.displaced), seed
        moved, given_up = moved + len(found.moves), given_up + len(found.displaced)
    assert min(moved, given_up) > 20


def test_the_count_of_free_seats_agrees_with_the_planner_on_small_sites():
    full = asked = 0
    for seed in range(150):
        site = LinkedSite.drawn(random := Random(seed))
        site.budgets = {}
        for _ in range(4):
            use = replace(site.draw(random), start=1, end=2)
            ((_, free),) = free_seats(site.ledger(), site.demand(use), hours(1, 2))
            assert bool(free) == bool(site.ask(use)), (seed, use)
            asked, full = asked + 1, full + (not free)
            if site.uses and random.random() < 0.2:
                site.fixed.add(site.asked)
    assert 100 < full < asked - 100


@pytest.mark.parametrize(
    ("sizes", "free"),
    [
        ((2, 2, 1), {1: 1, 2: 4, 3: 3, 4: 4, 5: 5}),
        ((2, 2), {1: 0, 2: 4, 3: 0, 4: 4}),
        ((2, 2, 2, 1), {3: 3, 5: 5}),
        ((8,), {1: 0, 2: 0, 4: 0, 8: 8}),
        ((4, 4, 1, 1), {1: 2, 2: 2, 3: 0, 4: 8, 5: 10, 7: 0, 8: 8}),
    ],
)
def test_a_desktop_takes_groups_that_add_up_to_its_gpus(sizes, free):
    for count, seats in free.items():
        site = SmallSite(linked_gpus([sizes]))
        assert free_seats(site.ledger(), site.demand(raw(count)), hours(0, 2))[0][1] == seats
        assert [bool(site.ask(raw(count))) for _ in range(seats // count + 1)] == [
            *[True] * (seats // count),
            False,
        ]


def test_the_solver_clears_a_whole_group_on_a_site_too_large_to_repack(monkeypatch):
    monkeypatch.setattr(seating.Chain, "run", lambda *_: False)
    site = SmallSite(linked_gpus([(2,) * 6]))
    site.uses = {key: Use("half", 0, 2, ((key, None),)) for key in site.gpus}
    site.priorities, site.asked = dict.fromkeys(site.uses, 0), len(site.uses)

    assert len(site.ask(raw(2)).moves) >= 2


def test_a_running_session_is_extended_only_on_whole_groups():
    site = SmallSite(linked_gpus([(2, 2)]))
    site.uses, site.priorities = {1: Use("half", 0, 2, ((1, None),))}, {1: 0}

    def extended(*cards):
        spots = tuple(map(Spot, cards))
        demand = replace(site.demand(raw(2)), preferred=spots, only_preferred=True)
        return arrange(site.ledger(), [demand], hours(0, 2), cp_sat)

    assert extended(0, 1).placements == ((Spot(0), Spot(1)),)
    assert extended(0, 2) is None


def test_a_plan_made_before_a_link_was_seen_is_not_trusted():
    site = SmallSite(linked_gpus([(2, 2)]))

    def works(*cards):
        plan = Arrangement((tuple(map(Spot, cards)),))
        return still_works(site.ledger(), [site.demand(raw(len(cards)))], hours(0, 2), plan)

    assert [works(0, 1), works(1, 2), works(0)] == [True, False, False]
