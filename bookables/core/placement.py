"""Finds seats for a request, moving or displacing bookings that have not begun.

This is the planner's entry point. Each function takes a `Ledger`, lays it out on a board, and runs
the searches in `planner`. None of them changes anything: the result is an `Arrangement`, which the
caller may carry out. *Victims* are the ids of the bookings that a request is allowed to displace.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from bookables.core.ledger import ALWAYS, Demand, Ledger, Spots, sorted_spots
from bookables.core.planner.board import Board
from bookables.core.planner.cards import SeatGroup
from bookables.core.planner.counting import CountCheck
from bookables.core.planner.displacing import displace
from bookables.core.planner.programs import Solver
from bookables.core.planner.seating import seat_desktops
from bookables.core.spans import Span

# Bookings up to this long before and after a request are loaded, and so can be moved for it.
NEIGHBOURHOOD = timedelta(hours=24)


@dataclass(frozen=True, slots=True)
class Arrangement:
    """Where a request's seats go, and what must happen to other bookings to make room."""

    # The seats for each demand, in the order of the demands.
    placements: tuple[Spots, ...] = ()
    # The new seats of each booking that moves, by its id, and the ids of those that are displaced.
    moves: Mapping[int, Spots] = field(default_factory=dict)
    displaced: tuple[int, ...] = ()
    # The new span of each floating booking that moves in time. Its seats are in `moves`.
    times: Mapping[int, Span] = field(default_factory=dict)
    # Where the request lies. It is set only by `floating_placement`.
    span: Span | None = None


def on_free_seats(ledger: Ledger, demands: Sequence[Demand], span: Span) -> Arrangement | None:
    """Seats all the demands without moving any booking, or returns None."""
    board, desktops = _set_up_board(ledger, demands, span)
    return (
        arrangement_from(board, desktops) if seat_desktops(board, desktops, moving=False) else None
    )


def arrange(
    ledger: Ledger,
    demands: Sequence[Demand],
    span: Span,
    solve: Solver | None = None,
    victims: Collection[int] = (),
    *,
    quick: bool = False,
) -> Arrangement | None:
    """Seats all the demands, or returns None. Victims are displaced only if nothing else works.

    A `quick` search takes the first displacement that works, instead of the mildest.
    """
    board, desktops = _set_up_board(ledger, demands, span)
    priorities = {h.booking_id: h.priority for h in ledger.holds if h.booking_id in victims}
    found = seat_desktops(board, desktops, solve) or displace(
        board, desktops, priorities, solve, quick
    )
    return arrangement_from(board, desktops) if found else None


def fits_without_solver(ledger: Ledger, demands: Sequence[Demand], span: Span) -> bool:
    """Whether the demands can be seated without the solver and without displacing anyone."""
    if on_free_seats(ledger.narrowed(span.widened(ledger.changeover)), demands, span):
        return True
    if cannot_fit(ledger, demands, span):
        return False
    return arrange(ledger.narrowed(span.widened(NEIGHBOURHOOD)), demands, span) is not None


class RoomFinder:
    """Tries many requests, each by itself, on one board. Laying out a board is the slow part.

    Every span that it is asked about must lie inside `window`.
    """

    def __init__(self, ledger: Ledger, window: Span) -> None:
        self._board = Board(ledger, [window]).load(ledger.holds)

    def passes_count(self, demands: Sequence[Demand], span: Span) -> bool:
        """Whether a search is worth trying. If it is not, no arrangement seats the demands."""
        desktops = _seats_for(self._board, demands, span)
        count = CountCheck(self._board, [seat for desktop in desktops for seat in desktop])
        return count.allows() and count.has_memory()

    def has_room(self, demands: Sequence[Demand], span: Span, *, moving: bool) -> bool:
        """Whether the demands fit on free seats or, with `moving`, after a quick search.

        A booking gets a longer search, so this can miss room that a booking would find.
        """
        board = self._board
        found = seat_desktops(board, _seats_for(board, demands, span), moving=moving, quick=True)
        # The board may reach further than the bookings that can be moved for one request.
        movable = span.widened(NEIGHBOURHOOD)
        found = found and all(
            movable.covers(Span(board.moments[seat.first], board.moments[seat.last]))
            for seat, card, _, _ in board.journal
            if seat.key > 0 and card and seat.spot != seat.preferred
        )
        board.undo(0)
        return found


def might_fit(ledger: Ledger, requests: Sequence[tuple[Demand, Span]]) -> list[bool]:
    """Returns for each request, taken alone, whether it passes the planner's quick count.

    False means that no arrangement can seat it. True means only that a search is worth trying.
    """
    board = Board(replace(ledger, window=ALWAYS), [span for _, span in requests])
    board.load(ledger.holds)
    counts = (CountCheck(board, board.seats_for(-1, demand, span)) for demand, span in requests)
    return [count.allows() and count.has_memory() for count in counts]


def cannot_fit(
    ledger: Ledger, demands: Sequence[Demand], span: Span, victims: Collection[int] = ()
) -> bool:
    """Whether the planner's quick count rules the request out, even with all victims gone.

    The ledger needs to cover only the span itself, so this can be asked before more is loaded.
    """
    staying = [h for h in ledger.holds if h.span.overlaps(span) and h.booking_id not in victims]
    board, desktops = _set_up_board(replace(ledger, holds=staying, window=ALWAYS), demands, span)
    count = CountCheck(board, [each for desktop in desktops for each in desktop])
    return not (count.allows() and count.has_memory())


def still_works(
    ledger: Ledger,
    demands: Sequence[Demand],
    span: Span,
    arrangement: Arrangement,
    victims: Collection[int] = (),
) -> bool:
    """Whether an arrangement that was made from an older ledger is still valid in this one."""
    board, desktops = _set_up_board(ledger, demands, span)
    return can_be_laid_out(board, desktops, arrangement, victims)


def can_be_laid_out(
    board: Board, desktops: Sequence[SeatGroup], arrangement: Arrangement, victims: Collection[int]
) -> bool:
    """Carries the arrangement out on a board, seat by seat, and returns whether all of it fits."""
    if any(key not in victims for key in arrangement.displaced):
        return False
    if any(key not in board.desktops or board.desktops[key][0].fixed for key in arrangement.moves):
        return False
    for key in (*arrangement.displaced, *arrangement.moves):
        board.drop(board.desktops[key])
    wanted = [(board.desktops[key], spots) for key, spots in arrangement.moves.items()]
    # A booking that only changes its card stays within the seat caps, but a new time may not.
    for key in sorted(arrangement.moves, key=lambda key: key in arrangement.times):
        if key in arrangement.times and not board.within_caps(board.desktops[key]):
            return False
        for moved in board.desktops[key]:
            board.count(moved, counted=True)
    wanted += zip(desktops, arrangement.placements, strict=True)
    asked = [each for desktop in desktops for each in desktop]
    return (not asked or board.within_caps(asked)) and all(
        len(seats) == len(spots) and board.place_at(seats, spots) for seats, spots in wanted
    )


def _set_up_board(
    ledger: Ledger, demands: Sequence[Demand], span: Span
) -> tuple[Board, list[SeatGroup]]:
    """Returns a board with the ledger's holds on it, and the demands' seats, not yet placed."""
    board = Board(ledger, [span]).load(ledger.holds)
    return board, _seats_for(board, demands, span)


def _seats_for(board: Board, demands: Sequence[Demand], span: Span) -> list[SeatGroup]:
    return [board.seats_for(-n, demand, span) for n, demand in enumerate(demands, 1)]


def arrangement_from(
    board: Board, desktops: Sequence[SeatGroup], suspects: Collection[int] = ()
) -> Arrangement:
    """Compares the board with its ledger, and returns the differences as an arrangement."""
    touched = {entry[0].key for entry in board.journal}.union(suspects)
    moves, displaced = {}, []
    for hold in (hold for hold in board.ledger.holds if hold.booking_id in touched):
        seats = board.desktops[hold.booking_id]
        if not seats[0].card:
            displaced.append(hold.booking_id)
        elif (spots := spots_of(seats)) != hold.spots:
            moves[hold.booking_id] = spots
    return Arrangement(tuple(map(spots_of, desktops)), moves, tuple(sorted(displaced)))


def spots_of(desktop: SeatGroup) -> Spots:
    return sorted_spots([each.spot for each in desktop])
