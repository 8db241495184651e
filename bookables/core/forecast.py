"""Predicts what would become of a request, for the preview of a series. It books nothing."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial

from bookables.core.admission import (
    Refusal,
    RefusalCode,
    Situation,
    StartKind,
    broken_limit,
    explain_no_room,
    remaining_span,
)
from bookables.core.i18n import _, ngettext
from bookables.core.ledger import ALWAYS, Demand, Ledger
from bookables.core.placement import Arrangement, arrange, cannot_fit, on_free_seats
from bookables.core.planner.board import Board
from bookables.core.planner.counting import CountCheck
from bookables.core.planner.programs import Solver
from bookables.core.seat_search import SHARED_LIMITS, arrange_or_refuse
from bookables.core.spans import Span, peak


class Fit(StrEnum):
    """What would become of one date of a series."""

    FITS = "fits"
    DISPLACES = "displaces"
    # There are too few seats, or the rule's max items leaves too few.
    SHORT = "short"
    # The date is a closed day.
    CLOSED = "closed"
    # Its time occurs twice that day, because the clocks go back.
    AMBIGUOUS = "ambiguous"
    REFUSED = "refused"


@dataclass(frozen=True, slots=True)
class Forecast:
    """The prediction for one date, with a sentence that explains it."""

    fit: Fit
    detail: str = ""
    # How many bookings would be displaced, and how many desktops would get no seat.
    displaces: int = 0
    short_by: int = 0

    @property
    def is_possible(self) -> bool:
        return self.fit in (Fit.FITS, Fit.DISPLACES)


def forecast_request(
    near: Situation, span: Span, start: StartKind, widen: Callable[[], Situation], solve: Solver
) -> Forecast:
    """Predicts whether the request fits, would displace others, or is short of seats.

    `near` needs to cover only the span itself, and `widen` loads the situation with the bookings
    around it. A preview has many dates, so `widen` and the solver are called only if the cheaper
    checks leave the answer open.
    """
    asked, rest = len(near.demands), remaining_span(near, span)
    refusal = broken_limit(near, span, start)
    ledger = near.ledger.narrowed(rest.widened(near.ledger.changeover))
    if not refusal and on_free_seats(ledger, near.demands, rest):
        return Forecast(Fit.FITS)
    if near.floating and (not refusal or refusal.code in SHARED_LIMITS):
        moved = arrange_or_refuse(widen(), span, start, solve, displacing=True)
        if isinstance(moved, Arrangement):
            return _of_arrangement(moved)
    if refusal:
        if refusal.code is not RefusalCode.MAX_ITEMS:
            return Forecast(Fit.REFUSED, refusal.detail)
        items = peak(((other, 1) for other in near.rule_spans), rest)
        short_by = min(asked, items + asked - near.rule.max_items)
        return Forecast(Fit.SHORT, refusal.detail, short_by=short_by)
    seated = _most_by_count(ledger, near.demands, rest, near.victims)
    if seated < asked:
        return _short_of_seats(explain_no_room(near, span, start), asked, seated)
    wide = widen()
    found = arrange(wide.ledger, wide.demands, rest, None, wide.victims, quick=True)
    if found is None or (found.displaced and not cannot_fit(ledger, near.demands, rest)):
        found = arrange(wide.ledger, wide.demands, rest, solve, wide.victims)
    if found is None:
        return _short_of_seats(explain_no_room(wide, span, start), asked, _most_seated(wide, rest))
    return _of_arrangement(found)


def _of_arrangement(found: Arrangement) -> Forecast:
    if count := len(found.displaced):
        detail = ngettext(
            "There is room only by displacing 1 booking of lower priority.",
            "There is room only by displacing up to %(num)s bookings of lower priority.",
            count,
        )
        return Forecast(Fit.DISPLACES, detail, count)
    return Forecast(Fit.FITS)


def _short_of_seats(refusal: Refusal, asked: int, seated: int) -> Forecast:
    if refusal.code is not RefusalCode.NO_CAPACITY:
        return Forecast(Fit.REFUSED, refusal.detail)
    room = _(
        "There is room for at most %(seated)s of %(asked)s desktops.", seated=seated, asked=asked
    )
    return Forecast(Fit.SHORT, room if seated else refusal.detail, short_by=asked - seated)


def _most_by_count(
    ledger: Ledger, demands: Sequence[Demand], span: Span, victims: Collection[int]
) -> int:
    """Returns how many of the desktops pass the planner's count. No arrangement seats more."""
    staying = [hold for hold in ledger.holds if hold.booking_id not in victims]
    board = Board(replace(ledger, holds=staying, window=ALWAYS), [span]).load(staying)
    seats = [board.seats_for(-n, demand, span) for n, demand in enumerate(demands, 1)]

    def allows(chosen: Sequence[int]) -> bool:
        count = CountCheck(board, [seat for index in chosen for seat in seats[index]])
        return count.allows() and count.has_memory()

    return _most_that_fit(demands, allows)


def _most_seated(situation: Situation, span: Span) -> int:
    """Returns how many of the desktops a search can seat, given that not all of them fit."""

    def fit(chosen: Sequence[int]) -> bool:
        demands = [situation.demands[index] for index in chosen]
        return bool(arrange(situation.ledger, demands, span, None, situation.victims))

    return min(_most_that_fit(situation.demands, fit), len(situation.demands) - 1)


def _most_that_fit(demands: Sequence[Demand], fit: Callable[[Sequence[int]], bool]) -> int:
    """Returns how many of the demands fit together. `fit` tests a choice of them, by index.

    It does a binary search within each set of desktops that can use the same cards.
    """
    alike = defaultdict(list)
    for index, demand in enumerate(demands):
        alike[demand.card_ids].append(index)
    seated: list[int] = []
    for indices in alike.values():
        sizes = range(1, len(indices) + 1)
        fails = partial(_fails, fit, seated, indices)
        seated += indices[: bisect_left(sizes, True, key=fails)]
    return len(seated)


def _fails(
    fit: Callable[[Sequence[int]], bool], seated: list[int], indices: list[int], size: int
) -> bool:
    return not (fit(indices[:size]) and (not seated or fit([*seated, *indices[:size]])))
