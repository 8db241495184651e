"""The one path by which seats are taken.

Most requests find free seats at once, under the write lock. The rest need other bookings to be
moved. That search can take a second, so it runs without the lock, and its plan is checked again
under the lock before it is used. Every caller therefore has the same loop:

    reserver = SeatReserver()
    while True:
        with writing():
            request = Request(...)
            if reservation := reserver.reserve(request):
                return save(request, reservation)
        reserver.plan()

The loop always ends, because after `MOST_PLANS` plans `reserve` either succeeds or refuses.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bookables.core.admission import (
    Refusal,
    Situation,
    broken_limit,
    remaining_span,
)
from bookables.core.ledger import Spots
from bookables.core.messages import Message
from bookables.core.placement import NEIGHBOURHOOD, Arrangement, cannot_fit
from bookables.core.planner.programs import Program, cp_sat
from bookables.core.priorities import RuleTerms
from bookables.core.seat_search import (
    SHARED_LIMITS,
    arrange_or_refuse,
    arrange_without_search,
    could_float_past,
)
from bookables.core.spans import MINUTE, Span
from bookables.db import is_writing, require_writing, stop_reading
from bookables.errors import Refused
from bookables.services.bookings import seat_moves
from bookables.services.capacity import floating_bookings
from bookables.services.capacity.seat_request import Request
from bookables.settings import current_settings
from hypervisor.locking import file_lock

# Other writers can spoil a plan before it is used. After this many plans, the next is made under
# the write lock, where nobody can spoil it, and without the solver, which is too slow there.
MOST_PLANS = 3
# Bookings are read this far around a request, to see which profile a card carries before and after.
MARGIN = 60 * MINUTE
DISPLACED_BECAUSE = Message("cause.higher_priority")


@dataclass(frozen=True)
class Reservation:
    """Seats that are free for a request until its transaction ends. The caller saves them."""

    rule: RuleTerms
    # Each desktop's seats, in the order of the request's desktops.
    placements: Sequence[Spots]
    # How many other bookings were displaced to free these seats.
    displaced: int
    # The time of the seats. Only a floating request can get another than it asked for.
    span: Span


class SeatReserver:
    """Finds the seats for one request, and carries its plan from one attempt to the next."""

    def __init__(self, *, displace: bool = False, queued: bool = False) -> None:
        """`displace` is the requester's consent to displace bookings of lower priority.

        `queued` marks a waiting or displaced booking, which never displaces another.
        """
        self._displace, self._queued = displace, queued
        # A caller that already holds the write lock cannot give it up to plan.
        self._plans_left = 0 if is_writing() else MOST_PLANS
        self._needs_plan: tuple[Request, Situation] | None = None
        self._proposal: Arrangement | None = None
        # The time that the proposal touches, all of which must be read to check it.
        self._window: Span | None = None

    def reserve(self, request: Request) -> Reservation | None:
        """Checks every limit and makes room for the request, or raises `Refused`.

        Returns None, having changed nothing, if the caller must leave the lock and call `plan`.
        """
        require_writing()
        if request.gives_time_back:
            spots = [booking.spots for booking in request.bookings]
            return Reservation(request.bookings[0].rule.terms, spots, 0, request.span)
        situation = request.situation(self._window or request.span.widened(MARGIN))
        refusal = broken_limit(situation, request.span, request.start)
        if refusal and not _might_be_lifted(refusal, request, situation):
            raise Refused(refusal)
        if self._proposal and self._proposal.span:
            situation = floating_bookings.added_to(situation, request.changing)
        found = arrange_without_search(
            situation,
            request.span,
            request.start,
            self._proposal,
            request.finish_by,
            within_limits=refusal is None,
        )
        if found is None and self._plans_left:
            self._needs_plan = request, situation
            return None
        found = found or self._search(self._surroundings(request, situation), request)
        seat_moves.move_and_displace(found, DISPLACED_BECAUSE)
        span = (request.finish_by and found.span) or request.span
        return Reservation(situation.rule, found.placements, len(found.displaced), span)

    def plan(self) -> None:
        """Searches, without the lock, for moves that would make room. Raises `Refused`."""
        assert self._needs_plan is not None, "`reserve` comes first"
        request, nearby = self._needs_plan
        self._plans_left -= 1
        situation = self._surroundings(request, nearby)
        stop_reading()
        self._proposal = self._search(situation, request)

    def _surroundings(self, request: Request, nearby: Situation) -> Situation:
        """Reads the bookings that could be moved, unless counting shows that no move can help."""
        span = remaining_span(nearby, request.span)
        could_leave = {*nearby.victims, *floating_bookings.windows(nearby.ledger.window)}
        if not request.finish_by and cannot_fit(nearby.ledger, nearby.demands, span, could_leave):
            return replace(nearby, floating=())
        situation = read_surroundings(request)
        return replace(situation, priority=0) if self._queued else situation

    def _search(self, situation: Situation, request: Request) -> Arrangement:
        solve = None if is_writing() else solve_one_at_a_time
        found = arrange_or_refuse(
            situation,
            request.span,
            request.start,
            solve,
            request.finish_by,
            displacing=self._displace,
        )
        if isinstance(found, Refusal):
            raise Refused(found)
        moved = [hold.span for hold in situation.ledger.holds if hold.booking_id in found.moves]
        touched = [request.span, found.span or request.span, *moved, *found.times.values()]
        self._window = hull(touched).widened(MARGIN)
        return found


def _might_be_lifted(refusal: Refusal, request: Request, situation: Situation) -> bool:
    """Whether moving the request, or a floating booking in its way, could get past a limit."""
    if request.finish_by:
        return could_float_past(refusal, situation, request.span)
    return refusal.code in SHARED_LIMITS and bool(floating_bookings.windows(request.span))


def read_surroundings(request: Request) -> Situation:
    """Reads the request's situation over enough time for the planner to move other bookings."""
    floating = floating_bookings.windows(request.window.widened(MARGIN))
    wider = (window.widened(NEIGHBOURHOOD / 4) for window in floating.values())
    situation = request.situation(hull([request.window.widened(NEIGHBOURHOOD), *wider]))
    # A booking in the way can move only if all of it, and its own surroundings, are known.
    spans = [h.span for h in situation.ledger.holds if h.span.overlaps(request.span)]
    whole = hull([request.span, *spans]).widened(NEIGHBOURHOOD / 4)
    if not situation.ledger.window.covers(whole):
        situation = request.situation(hull([whole, situation.ledger.window]))
    return floating_bookings.added_to(situation, request.changing) if floating else situation


def hull(spans: Sequence[Span]) -> Span:
    """Returns the shortest span that covers all of these."""
    return Span(min(span.start for span in spans), max(span.end for span in spans))


def solve_one_at_a_time(program: Program) -> Sequence[int] | None:
    """Runs the solver in only one of the site's processes at a time, so that pages keep a core."""
    with file_lock(current_settings().home / "solver.lock"):
        return cp_sat(program)
