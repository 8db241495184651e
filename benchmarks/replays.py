"""Replays a week on the planner alone."""

import resource
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.workloads import MODEL, ByCount
from bookables.core.spans import Span
from bookables.services.capacity.replay import Replay, ReplayRequest, read_cards


@dataclass(frozen=True)
class Outcome:
    unexplained: int
    card_hours: float
    card_hours_by_count: float
    decisions: list[float]
    cpu_seconds: float
    peak_mb: float
    placements: list[Counter[int]]
    spans: list[Span | None]


def measure(cards: int, requests: Sequence[ReplayRequest]) -> Outcome:
    """Run it in a fresh process, so that memory and the solver's import are counted."""
    offers = read_cards([f"{MODEL}={cards}"])
    began, replay, decisions, answers = time.process_time(), Replay(offers, requests), [], []
    for request in requests:
        asked = time.perf_counter()
        answers.append(replay.decide(request))
        decisions.append(time.perf_counter() - asked)
    cpu_seconds = time.process_time() - began
    replay.advance()
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    real, ideal = (ByCount(cards, requests, offers[0]) for _ in range(2))
    unexplained = 0
    for request, accepted in zip(requests, answers, strict=True):
        if accepted:
            real.add(request)
        else:
            unexplained += real.fits(request)
        if ideal.fits(request):
            ideal.add(request)
    hours = (real.card_hours, ideal.card_hours)
    return Outcome(
        unexplained, *hours, decisions, cpu_seconds, peak_mb, replay.placements(), replay.spans()
    )
