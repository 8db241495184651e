"""Finds other seats for the bookings that no longer fit after a change to the cards."""

from collections.abc import Collection

from bookables.core import floating_placement
from bookables.core.floating_limits import FloatingLimits
from bookables.core.ledger import Hold, Ledger
from bookables.core.placement import Arrangement
from bookables.core.planner.board import Board
from bookables.core.planner.displacing import displace
from bookables.core.planner.floating import Timetable
from bookables.core.planner.seating import seat_desktops


def plan_reseating(
    ledger: Ledger, suspects: Collection[int], limits: FloatingLimits | None = None
) -> Arrangement:
    """Finds other seats for those of the `suspects` that no longer fit where they are.

    `suspects` are the ids of the bookings that the change may have affected. The highest priority
    goes first. It may move the floating bookings in `limits`, and then take the seat of a lower
    priority. Those left without a seat are returned as displaced. The solver is not used.
    """
    board = floating_placement.empty_board(limits) if limits else Board(ledger)
    board.load(hold for hold in ledger.holds if hold.booking_id not in suspects)
    ranked = sorted(ledger.holds, key=lambda hold: (-hold.priority, hold.booking_id))
    unseated = [hold for hold in ranked if hold.booking_id in suspects and not _stays(board, hold)]
    timetable = Timetable(board, limits) if limits else Timetable(board)
    if limits:
        floating_placement.add_entries(timetable, limits)

    def seat(hold: Hold) -> bool:
        if seat_desktops(board, [board.desktops[hold.booking_id]]):
            return True
        entry = timetable.entries.get(hold.booking_id) or timetable.entry_for(hold, hold.span)
        return bool(timetable.entries) and timetable.seat(entry)

    for hold in unseated:
        if not seat(hold):
            lower = {
                other.booking_id: other.priority
                for other in ranked
                if other.priority < hold.priority and not other.fixed
            }
            displace(board, [board.desktops[hold.booking_id]], lower, None)
    # A booking that was displaced may have left room for another, so try once more.
    for hold in ranked:
        first = board.desktops[hold.booking_id][0]
        if not first.card and not first.fixed:
            seat(hold)
    return floating_placement.changes_on(timetable, None, suspects)


def _stays(board: Board, hold: Hold) -> bool:
    """Puts the hold on its own seats if it still fits there, and otherwise frees it to move."""
    seats = board.seats_of(hold)
    if board.within_caps(seats) and board.place_at(seats, hold.spots):
        for each in seats:
            board.count(each, counted=True)
        board.fixed += [each for each in seats if each.fixed]
        return True
    for each in seats:
        each.fixed = False
    return False
