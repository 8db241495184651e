"""Seeded weeks of demand, and the count against which the planner is measured."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from math import ceil
from random import Random

from bookables.core.spans import MINUTE, Span
from bookables.services.capacity.replay import ReplayRequest

MODEL = "NVIDIA A40"
SEATS = {"A40-4Q": 12, "A40-8Q": 6, "A40-12Q": 4, "A40-24Q": 2, "A40-48Q": 1}
MONDAY = datetime(2030, 1, 7, tzinfo=UTC)
WEEK = Span(MONDAY, MONDAY + timedelta(days=7))


@dataclass(frozen=True)
class Mix:
    """Requests a card and week. Times are multiples of `minutes`."""

    classes: float
    research: float
    students: float
    minutes: int = 30
    classes_first: bool = True


MIXES = {
    "campus": Mix(3.75, 12.25, 80),
    "research": Mix(1, 24, 50),
    "late-classes": Mix(6, 8, 80, classes_first=False),
    "odd-times": Mix(3.75, 12.25, 80, minutes=5),
}


def generate(mix: Mix, cards: int, seed: int) -> list[ReplayRequest]:
    random = Random(seed)

    def span(day: int, hour: float, hours: float) -> Span:
        start, length = (round(h * 60 / mix.minutes) * mix.minutes for h in (hour % 24, hours))
        begins = MONDAY + timedelta(days=day, minutes=start)
        return Span(begins, begins + length * MINUTE)

    def a_class() -> tuple[str, int, Span]:
        when = span(random.randrange(5), random.choice((8, 10, 12, 14, 16)), 2)
        return random.choice(("A40-4Q", "A40-4Q", "A40-8Q")), random.randint(12, 30), when

    def research() -> tuple[str, int, Span]:
        when = span(random.randrange(7), random.gauss(19, 4), random.uniform(3, 12))
        return random.choice(("A40-24Q", "A40-24Q", "A40-48Q")), 1, when

    def student() -> tuple[str, int, Span]:
        (day,) = random.choices(range(7), (3, 3, 3, 3, 3, 1, 1))
        when = span(day, random.gauss(15, 3), random.uniform(1, 4))
        return random.choice(("A40-4Q", "A40-4Q", "A40-8Q", "A40-12Q")), 1, when

    classes = [a_class() for _ in range(round(mix.classes * cards))]
    rest = [research() for _ in range(round(mix.research * cards))]
    rest += [student() for _ in range(round(mix.students * cards))]
    if not mix.classes_first:
        classes, rest = [], rest + classes
    random.shuffle(rest)
    return [ReplayRequest(str(n), *request) for n, request in enumerate(classes + rest, 1)]


def with_research_floating(requests: Iterable[ReplayRequest]) -> list[ReplayRequest]:
    """Lets each research booking, which is one of half a card or more, end 48 hours later."""
    slack = timedelta(hours=48)
    return [
        replace(r, finish_by=r.span.end + slack) if SEATS[r.profile] <= 2 else r for r in requests
    ]


class ByCount:
    """Accepted seats, which may hop between cards. It shares no code with the planner."""

    def __init__(
        self, cards: int, requests: Sequence[ReplayRequest], seats: dict[str, int]
    ) -> None:
        self.cards, self.seats = cards, seats
        moments = sorted({moment for r in requests for moment in (r.span.start, r.span.end)})
        self.step = {moment: step for step, moment in enumerate(moments)}
        self.held: dict[int, Counter[str]] = defaultdict(Counter)
        self.card_hours = 0.0

    def _steps(self, request: ReplayRequest) -> Iterable[int]:
        return range(self.step[request.span.start], self.step[request.span.end])

    def fits(self, request: ReplayRequest) -> bool:
        more = Counter({request.profile: request.seats})
        return all(
            sum(ceil(n / self.seats[p]) for p, n in (self.held[step] + more).items()) <= self.cards
            for step in self._steps(request)
        )

    def add(self, request: ReplayRequest) -> None:
        for step in self._steps(request):
            self.held[step][request.profile] += request.seats
        self.card_hours += request.seats / self.seats[request.profile] * request.span.minutes / 60
