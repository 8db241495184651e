"""Seats a request on a board, by the cheapest means that works."""

from collections.abc import Sequence

from bookables.core.planner.board import Board
from bookables.core.planner.cards import Seat
from bookables.core.planner.counting import Count
from bookables.core.planner.moves import Chain, send_home
from bookables.core.planner.programs import Solver
from bookables.core.planner.repacking import Desktop, repack
from bookables.core.planner.replanning import replan

# Steps of a chain, beyond two for each seat that it starts with.
SHORT_CHAIN = 12
LONG_CHAIN = 200


def seat(
    board: Board,
    desktops: Sequence[Desktop],
    solve: Solver | None = None,
    *,
    moving: bool = True,
    hasty: bool = False,
) -> bool:
    """All of the desktops, which share a span, or none. Failure leaves the board as it was."""
    mark, seats = len(board.journal), [seat for desktop in desktops for seat in desktop]
    if not board.within_caps(seats):
        return False
    if not all(board.place(desktop) for desktop in desktops):
        board.undo(mark)
        if not (moving and _rearrange(board, desktops, solve, hasty)):
            board.undo(mark)
            return False
        send_home(board, mark)
    for each in seats:
        board.count(each, counted=True)
    return True


def _rearrange(
    board: Board, desktops: Sequence[Desktop], solve: Solver | None, hasty: bool
) -> bool:
    count = Count(board, [seat for desktop in desktops for seat in desktop])
    if not (count.allows() and count.has_memory()):
        return False
    left = [desktop for desktop in desktops if not board.place(desktop)]
    waiting, mark = [seat for desktop in left for seat in desktop], len(board.journal)

    def chain(seats: Sequence[Seat] | None, steps: int) -> bool:
        if seats is not None and Chain(board).run(seats, steps + 2 * len(seats)):
            return True
        board.undo(mark)
        return False

    if hasty:
        return chain(waiting, SHORT_CHAIN) or chain(replan(board, waiting), SHORT_CHAIN)
    return (
        chain(waiting, SHORT_CHAIN)
        or chain(replan(board, waiting), LONG_CHAIN)
        or chain(waiting, LONG_CHAIN)
        or bool(solve and repack(board, left, solve, {}))
    )
