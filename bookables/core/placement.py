"""Finds seats for a request, moving or displacing bookings that have not begun."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from bookables.core.ledger import ALWAYS, Demand, Ledger, Spots, in_order
from bookables.core.planner.board import Board
from bookables.core.planner.counting import Count
from bookables.core.planner.displacing import displace
from bookables.core.planner.programs import Solver
from bookables.core.planner.repacking import Desktop
from bookables.core.planner.seating import seat
from bookables.core.spans import Span

# How far on each side of a request bookings are looked at, and so may be moved.
NEIGHBOURHOOD = timedelta(hours=24)


@dataclass(frozen=True, slots=True)
class Arrangement:
    # The seats of each demand, in the order asked.
    placements: tuple[Spots, ...] = ()
    # What must happen to other bookings, by id.
    moves: Mapping[int, Spots] = field(default_factory=dict)
    displaced: tuple[int, ...] = ()


def on_free_seats(ledger: Ledger, demands: Sequence[Demand], span: Span) -> Arrangement | None:
    board, desktops = _laid_out(ledger, demands, span)
    return _outcome(board, desktops) if seat(board, desktops, moving=False) else None


def arrange(
    ledger: Ledger,
    demands: Sequence[Demand],
    span: Span,
    solve: Solver | None = None,
    victims: Collection[int] = (),
    *,
    hasty: bool = False,
) -> Arrangement | None:
    """Seats all the demands, or none. `victims` may be displaced, if nothing else works.

    A `hasty` search takes the first way to displace that works, and not the mildest.
    """
    board, desktops = _laid_out(ledger, demands, span)
    priorities = {h.booking_id: h.priority for h in ledger.holds if h.booking_id in victims}
    found = seat(board, desktops, solve) or displace(board, desktops, priorities, solve, hasty)
    return _outcome(board, desktops) if found else None


def might_fit(ledger: Ledger, requests: Sequence[tuple[Demand, Span]]) -> list[bool]:
    """Whether each request, taken alone, passes the count. False is final."""
    board = Board(replace(ledger, window=ALWAYS), [span for _, span in requests])
    board.load(ledger.holds)
    counts = (Count(board, board.seats_for(-1, demand, span)) for demand, span in requests)
    return [count.allows() and count.has_memory() for count in counts]


def is_hopeless(
    ledger: Ledger, demands: Sequence[Demand], span: Span, victims: Collection[int] = ()
) -> bool:
    """Whether the count rules it out, even without the victims. That needs only the span."""
    staying = [h for h in ledger.holds if h.span.overlaps(span) and h.booking_id not in victims]
    board, desktops = _laid_out(replace(ledger, holds=staying, window=ALWAYS), demands, span)
    count = Count(board, [each for desktop in desktops for each in desktop])
    return not (count.allows() and count.has_memory())


def still_works(
    ledger: Ledger,
    demands: Sequence[Demand],
    span: Span,
    arrangement: Arrangement,
    victims: Collection[int] = (),
) -> bool:
    """Checks an arrangement that was made from an older ledger, seat by seat."""
    board, desktops = _laid_out(ledger, demands, span)
    if any(key not in victims for key in arrangement.displaced):
        return False
    if any(key not in board.desktops or board.desktops[key][0].fixed for key in arrangement.moves):
        return False
    for key in (*arrangement.displaced, *arrangement.moves):
        board.drop(board.desktops[key])
    wanted = [(board.desktops[key], spots) for key, spots in arrangement.moves.items()]
    for moved in (each for seats, _ in wanted for each in seats):
        board.count(moved, counted=True)
    wanted += zip(desktops, arrangement.placements, strict=True)
    return board.within_caps([each for desktop in desktops for each in desktop]) and all(
        len(seats) == len(spots) and board.place_at(seats, spots) for seats, spots in wanted
    )


def repair(ledger: Ledger, suspects: Collection[int]) -> Arrangement:
    """Reseats those of the suspects that no longer fit where they are. The highest priority
    goes first, and may take the seat of a lower one. It uses no solver.
    """
    board = Board(ledger).load(hold for hold in ledger.holds if hold.booking_id not in suspects)
    ranked = sorted(ledger.holds, key=lambda hold: (-hold.priority, hold.booking_id))
    homeless = []
    for hold in (hold for hold in ranked if hold.booking_id in suspects):
        seats = board.seats_of(hold)
        if board.within_caps(seats) and board.place_at(seats, hold.spots):
            for each in seats:
                board.count(each, counted=True)
            board.fixed += [each for each in seats if each.fixed]
        else:
            homeless.append(hold)
            for each in seats:
                each.fixed = False
    for hold in homeless:
        seats = board.desktops[hold.booking_id]
        if not seat(board, [seats]):
            lower = {
                other.booking_id: other.priority
                for other in ranked
                if other.priority < hold.priority and not other.fixed
            }
            displace(board, [seats], lower, None)
    # What one gave up may have made room for another.
    for hold in ranked:
        seats = board.desktops[hold.booking_id]
        if not seats[0].card and not seats[0].fixed:
            seat(board, [seats])
    return _outcome(board, [], suspects)


def _laid_out(ledger: Ledger, demands: Sequence[Demand], span: Span) -> tuple[Board, list[Desktop]]:
    board = Board(ledger, [span]).load(ledger.holds)
    return board, [board.seats_for(-n, demand, span) for n, demand in enumerate(demands, 1)]


def _outcome(
    board: Board, desktops: Sequence[Desktop], suspects: Collection[int] = ()
) -> Arrangement:
    touched = {entry[0].key for entry in board.journal}.union(suspects)
    moves, displaced = {}, []
    for hold in (hold for hold in board.ledger.holds if hold.booking_id in touched):
        seats = board.desktops[hold.booking_id]
        if not seats[0].card:
            displaced.append(hold.booking_id)
        elif (spots := _spots(seats)) != hold.spots:
            moves[hold.booking_id] = spots
    return Arrangement(tuple(map(_spots, desktops)), moves, tuple(sorted(displaced)))


def _spots(desktop: Desktop) -> Spots:
    return in_order([each.spot for each in desktop])
