"""The one path by which capacity is taken: plan outside the write lock, and verify inside it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from bookables.core.admission import Refusal, Situation, ahead, broken_limit, plan, without_planning
from bookables.core.ledger import Spots
from bookables.core.placement import NEIGHBOURHOOD, Arrangement, is_hopeless
from bookables.core.planner.programs import Program, cp_sat
from bookables.core.priorities import RuleTerms
from bookables.core.spans import MINUTE, Span
from bookables.db import is_writing, stop_reading, writing
from bookables.errors import Refused
from bookables.services.bookings import transitions
from bookables.services.capacity.seat_request import Request
from bookables.settings import current_settings
from hypervisor.locking import file_lock

Result = TypeVar("Result")

# After this many plans have gone stale, the next is made under the lock, with no solver.
PLANS = 3
# Enough to see which profile a card carries just before and after.
MARGIN = 60 * MINUTE
DISPLACED_BECAUSE = "A booking of higher priority needed it."


class _NeedsPlan(Exception):
    def __init__(self, request: Request, situation: Situation) -> None:
        self.request, self.situation = request, situation


class SeatReserver:
    """Sees one request through. Outside `run`, it plans under the lock and uses no solver."""

    def __init__(self, *, displace: bool = False, queued: bool = False) -> None:
        """`displace` is the requester's consent. A `queued` booking never displaces."""
        self._displace, self._queued = displace, queued
        self._may_leave = False
        self._proposal: Arrangement | None = None
        self._window: Span | None = None
        # How many bookings `admit` last displaced.
        self.displaced = 0

    def run(self, work: Callable[["SeatReserver"], Result]) -> Result:
        """Runs `work` in a transaction, again after each plan. It must call `admit` once."""
        for _ in range(0 if is_writing() else PLANS):
            self._may_leave = True
            try:
                with writing():
                    return work(self)
            except _NeedsPlan as need:
                situation = self._surroundings(need.request, need.situation)
                stop_reading()
                self._proposal = self._plan(situation, need.request)
        self._may_leave = False
        with writing():
            return work(self)

    def admit(self, request: Request) -> tuple[RuleTerms, Sequence[Spots]]:
        """Checks every limit, makes room, and returns each desktop's seats. Raises `Refused`."""
        situation = request.situation(self._window or request.span.widened(MARGIN))
        if refusal := broken_limit(situation, request.span, request.start):
            raise Refused(refusal)
        found = without_planning(situation, request.span, request.start, self._proposal)
        if found is None and self._may_leave:
            raise _NeedsPlan(request, situation)
        found = found or self._plan(self._surroundings(request, situation), request)
        transitions.make_way(found, DISPLACED_BECAUSE)
        self.displaced = len(found.displaced)
        return situation.rule, found.placements

    def _surroundings(self, request: Request, near: Situation) -> Situation:
        if is_hopeless(near.ledger, near.demands, ahead(near, request.span), near.victims):
            return near
        situation = surroundings(request)
        return replace(situation, priority=0) if self._queued else situation

    def _plan(self, situation: Situation, request: Request) -> Arrangement:
        solve = None if is_writing() else solve_alone
        found = plan(situation, request.span, request.start, solve, displacing=self._displace)
        if isinstance(found, Refusal):
            raise Refused(found)
        moved = [h.span for h in situation.ledger.holds if h.booking_id in found.moves]
        self._window = _hull([request.span, *moved]).widened(MARGIN)
        return found


def surroundings(request: Request) -> Situation:
    situation = request.situation(request.span.widened(NEIGHBOURHOOD))
    # A booking in the way can move only if all of it, and its own surroundings, are known.
    spans = [h.span for h in situation.ledger.holds if h.span.overlaps(request.span)]
    whole = _hull([request.span, *spans]).widened(NEIGHBOURHOOD / 4)
    if not situation.ledger.window.covers(whole):
        situation = request.situation(_hull([whole, situation.ledger.window]))
    return situation


def _hull(spans: Sequence[Span]) -> Span:
    return Span(min(span.start for span in spans), max(span.end for span in spans))


def solve_alone(program: Program) -> Sequence[int] | None:
    """One solve at a time among a home's processes, so that pages keep a core."""
    with file_lock(current_settings().home / "solver.lock"):
        return cp_sat(program)
