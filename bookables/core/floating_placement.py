"""Finds seats as `placement` does, but where the request or other bookings float.

A floating booking has a window that is longer than it is. Moving one within its window comes before
displacing anyone, and before a refusal.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from bookables.core.floating_limits import REQUEST, FloatingLimits
from bookables.core.ledger import ALWAYS, Demand, Ledger
from bookables.core.placement import Arrangement, arrangement_from, can_be_laid_out, spots_of
from bookables.core.planner.board import Board
from bookables.core.planner.displacing import displace
from bookables.core.planner.floating import Entry, Timetable, grid
from bookables.core.planner.programs import Solver
from bookables.core.planner.seating import seat_desktops
from bookables.core.spans import Span

# The windows add at most about so many steps to a board. More would slow every search on it.
MAX_CUTS = 700


@dataclass(frozen=True)
class Wanted:
    """The seats that a request needs, for how long, and where they may lie."""

    demands: Sequence[Demand]
    window: Span
    length: timedelta

    def entry(self) -> Entry:
        demands = {REQUEST - n: demand for n, demand in enumerate(self.demands)}
        return Entry(demands, self.window, self.length)


def arrange(
    limits: FloatingLimits, wanted: Wanted, solve: Solver | None, victims: Collection[int]
) -> Arrangement | None:
    """Seats the request as early as it can. Victims are displaced only if nothing else works."""
    timetable = load_timetable(limits, wanted)
    request = timetable.entries[REQUEST] = wanted.entry()
    if timetable.seat(request, solve) or _displace(timetable, request, victims, solve):
        return replace(changes_on(timetable, request), span=request.span)
    return None


def plan_advances(limits: FloatingLimits) -> Arrangement:
    """Moves floating bookings into earlier time that is free: by priority, and then by age."""
    timetable = load_timetable(limits)
    holds = sorted(limits.ledger.holds, key=lambda hold: (-hold.priority, hold.booking_id))
    entries = timetable.entries
    timetable.advance([entries[hold.booking_id] for hold in holds if hold.booking_id in entries])
    return changes_on(timetable)


def still_works(
    limits: FloatingLimits,
    arrangement: Arrangement,
    wanted: Wanted | None = None,
    victims: Collection[int] = (),
) -> bool:
    """Whether an arrangement that was made from an older ledger is still valid in this one."""
    new_spans = dict(arrangement.times)
    if wanted:
        new_spans[REQUEST] = arrangement.span or wanted.window
    board = Board(limits.ledger, new_spans.values()).load(limits.ledger.holds)
    timetable = _timetable_on(board, limits)
    entries = timetable.entries
    if wanted:
        entries[REQUEST] = wanted.entry()
    if any(key not in entries or entries[key].length != at.length for key, at in new_spans.items()):
        return False
    for key, span in new_spans.items():
        timetable.put_at(entries[key], span)
    desktops = entries[REQUEST].desktops if wanted else ()
    return all(
        timetable.is_allowed(entries[key], span) for key, span in new_spans.items()
    ) and can_be_laid_out(board, desktops, arrangement, victims)


def might_fit(ledger: Ledger, requests: Sequence[Wanted]) -> list[bool]:
    """Returns for each request, taken alone, whether it passes the count anywhere in its window."""
    board = Board(replace(ledger, window=ALWAYS), [wanted.window for wanted in requests])
    timetable = Timetable(board.load(ledger.holds))
    return [bool(timetable.likely_spans(wanted.entry(), ())) for wanted in requests]


def empty_board(limits: FloatingLimits, wanted: Wanted | None = None) -> Board:
    """Returns a board that is cut finely enough for the floating bookings and for the request."""
    windows = list(limits.windows.values())
    lengths = [h.span.length for h in limits.ledger.holds if h.booking_id in limits.windows]
    if wanted:
        windows.append(wanted.window)
        lengths.append(wanted.length)
    return Board(limits.ledger, windows, grid(windows, lengths, MAX_CUTS))


def load_timetable(limits: FloatingLimits, wanted: Wanted | None = None) -> Timetable:
    return _timetable_on(empty_board(limits, wanted).load(limits.ledger.holds), limits)


def add_entries(timetable: Timetable, limits: FloatingLimits) -> None:
    """Adds an entry for each floating booking. The board must have created their seats."""
    for hold in limits.ledger.holds:
        if window := limits.windows.get(hold.booking_id):
            # One that the board cannot move gets no slack, but still counts toward others' limits.
            is_fixed = timetable.board.desktops[hold.booking_id][0].fixed
            entry = timetable.entry_for(hold, hold.span if is_fixed else window)
            timetable.entries[hold.booking_id] = entry


def changes_on(
    timetable: Timetable, request: Entry | None = None, suspects: Collection[int] = ()
) -> Arrangement:
    """Compares the timetable with its ledger, and returns the differences as an arrangement."""
    found = arrangement_from(timetable.board, request.desktops if request else (), suspects)
    moves, times = dict(found.moves), {}
    for hold in timetable.board.ledger.holds:
        entry = timetable.entries.get(hold.booking_id)
        if entry and entry.is_seated and entry.span and entry.span != hold.span:
            moves[hold.booking_id], times[hold.booking_id] = spots_of(entry.seats), entry.span
    return replace(found, moves=moves, times=times)


def _timetable_on(board: Board, limits: FloatingLimits) -> Timetable:
    timetable = Timetable(board, limits)
    add_entries(timetable, limits)
    return timetable


def _displace(
    timetable: Timetable, request: Entry, victims: Collection[int], solve: Solver | None
) -> bool:
    """Moves all that can float out of the request's way, and displaces victims for the rest."""
    board = timetable.board
    holds = [hold for hold in board.ledger.holds if hold.booking_id in victims]
    if not holds:
        return False
    floating = [entry for entry in timetable.entries.values() if entry is not request]
    others = [
        timetable.entry_for(hold, hold.span)
        for hold in holds
        if hold.booking_id not in timetable.entries and hold.span.overlaps(request.window)
    ]
    priorities = {hold.booking_id: hold.priority for hold in holds}
    for span in timetable.likely_spans(request, [*floating, *others]):
        mark, before = timetable.mark(), [entry.span for entry in floating]
        timetable.clear(request, span)
        if timetable.is_allowed(request, span) and (
            seat_desktops(board, request.desktops)
            or displace(board, request.desktops, priorities, solve)
        ):
            # More have floated away than the request needed, so those that can come back do.
            timetable.advance([e for e, was in zip(floating, before, strict=True) if e.span != was])
            return True
        timetable.undo(mark)
    return False
