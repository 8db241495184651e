"""Seats a request on a board, trying the cheapest method first. It displaces nobody.

The order is: free seats, the count that refuses early, a short chain of moves, replanning, a long
chain, and last the solver.
"""

from collections.abc import Sequence

from bookables.core.planner.board import Board
from bookables.core.planner.cards import BoardSeat, SeatGroup
from bookables.core.planner.counting import CountCheck
from bookables.core.planner.moves import Chain, undo_needless_moves
from bookables.core.planner.programs import Solver
from bookables.core.planner.repacking import repack
from bookables.core.planner.replanning import replan

# The most moves in a chain. It gets two more for each seat that it starts with.
SHORT_CHAIN = 12
LONG_CHAIN = 200


def seat_desktops(
    board: Board,
    desktops: Sequence[SeatGroup],
    solve: Solver | None = None,
    *,
    moving: bool = True,
    quick: bool = False,
) -> bool:
    """Seats all of the desktops, which share a span. If it cannot, the board stays as it was.

    With `moving` off, only free seats are taken. A `quick` search tries only short chains, and
    never the solver.
    """
    mark, seats = len(board.journal), [seat for desktop in desktops for seat in desktop]
    if not board.within_caps(seats):
        return False
    if not all(board.place(desktop) for desktop in desktops):
        board.undo(mark)
        if not (moving and _rearrange(board, desktops, solve, quick)):
            board.undo(mark)
            return False
        undo_needless_moves(board, mark)
    for each in seats:
        board.count(each, counted=True)
    return True


def _rearrange(
    board: Board, desktops: Sequence[SeatGroup], solve: Solver | None, quick: bool
) -> bool:
    """Makes room by moving other bookings. On failure the caller must undo the board's changes."""
    count = CountCheck(board, [seat for desktop in desktops for seat in desktop])
    if not (count.allows() and count.has_memory()):
        return False
    left = [desktop for desktop in desktops if not board.place(desktop)]
    waiting, mark = [seat for desktop in left for seat in desktop], len(board.journal)

    def chain(seats: Sequence[BoardSeat] | None, max_moves: int) -> bool:
        if seats is not None and Chain(board).run(seats, max_moves + 2 * len(seats)):
            return True
        board.undo(mark)
        return False

    if quick:
        return chain(waiting, SHORT_CHAIN) or chain(replan(board, waiting), SHORT_CHAIN)
    return (
        chain(waiting, SHORT_CHAIN)
        or chain(replan(board, waiting), LONG_CHAIN)
        or chain(waiting, LONG_CHAIN)
        or bool(solve and repack(board, left, solve, {}))
    )
