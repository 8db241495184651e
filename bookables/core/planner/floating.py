"""Moves floating bookings in time, each within its window.

A floating booking takes the earliest time at which it can be seated. To make room for another
booking it is *pushed aside*: taken off the board, and given its earliest time again once the other
is seated. The count in `counting` picks the times that are worth trying, and `seating` tries them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from itertools import islice
from math import ceil, gcd

from bookables.core.ledger import Demand, Hold
from bookables.core.planner.board import Board
from bookables.core.planner.cards import BoardSeat, SeatGroup
from bookables.core.planner.counting import CountCheck
from bookables.core.planner.programs import Solver
from bookables.core.planner.seating import seat_desktops
from bookables.core.spans import MINUTE, Span, ceil_minute
from bookables.core.wallclock import EARLIEST

# Free seats are looked for at every possible start. Other bookings are moved between cards for
# only so many starts, which lie at least this far apart.
MAX_SEARCHED_STARTS = 6
SEARCH_SPACING = 30 * MINUTE
# The most starts at which one booking tries to push others aside, and the most choices of which
# ones to push that are tried for one request.
MAX_PUSHED_STARTS = 3
MAX_PUSHES = 16
# No desktop has this key, so seats that exist only to be counted can use it.
_COUNTING_KEY = -(2**31)


@dataclass(eq=False)
class Entry:
    """A booking or request that can lie anywhere in its window. A fixed one just fills it."""

    # Each desktop's demand, by its key on the board. They all start together.
    demands: Mapping[int, Demand]
    window: Span
    length: timedelta
    # Where it lies now. It is None while it has no time.
    span: Span | None = None
    desktops: Sequence[SeatGroup] = ()
    key: int = field(init=False)

    def __post_init__(self) -> None:
        self.key = next(iter(self.demands))

    @property
    def latest_start(self) -> datetime:
        return self.window.end - self.length

    @property
    def seats(self) -> list[BoardSeat]:
        return [seat for desktop in self.desktops for seat in desktop]

    @property
    def is_seated(self) -> bool:
        return bool(self.span and self.desktops and self.desktops[0][0].card)


# Says whether the limits of a person's rule let the entry lie at this span, given where all the
# entries lie now.
Limits = Callable[[Entry, Span, Mapping[int, Entry]], bool]
# The lengths of the board's journal and of the timetable's.
Mark = tuple[int, int]


def grid(windows: Sequence[Span], lengths: Iterable[timedelta], most: int) -> set[datetime]:
    """Returns at most about `most` moments at which to cut the board's time.

    One floating booking can start just as another ends only if the board has a cut there. So the
    cuts are as far apart as the largest unit that divides all the windows' starts and lengths.
    """
    if not windows:
        return set()
    first, last = min(w.start for w in windows), max(w.end for w in windows)
    offsets = [*lengths, *(window.start - EARLIEST for window in windows)]
    unit = (gcd(*(offset // MINUTE for offset in offsets)) or 1) * MINUTE
    unit *= max(
        1, ceil(min(last - first, sum((w.length for w in windows), timedelta())) / unit / most)
    )
    numbers: set[int] = set()
    for window in windows:
        numbers.update(
            range(-((EARLIEST - window.start) // unit), (window.end - EARLIEST) // unit + 1)
        )
    return {EARLIEST + number * unit for number in numbers}


class Timetable:
    """The floating bookings of a board, and where each of them lies.

    Every entry's window must be among the spans with which the board was made.
    """

    def __init__(self, board: Board, limits: Limits = lambda *_: True) -> None:
        self.board, self._limits = board, limits
        self.entries: dict[int, Entry] = {}
        # Each item is an entry with the span and the seats that it had before a change.
        self.journal: list[tuple[Entry, Span | None, Sequence[SeatGroup]]] = []
        self._pushes_left = 0

    def entry_for(self, hold: Hold, window: Span) -> Entry:
        """Returns an entry for a hold whose seats the board has created."""
        demand = Demand(hold.profile, hold.usable, len(hold.spots), hold.memory_mib, hold.spots)
        seats = self.board.desktops[hold.booking_id]
        return Entry({hold.booking_id: demand}, window, hold.span.length, hold.span, [seats])

    def seat(self, entry: Entry, solve: Solver | None = None) -> bool:
        """Seats the entry as early as it can. If it cannot, everything stays as it was.

        Others are pushed aside only if the entry has no time of its own anywhere in its window.
        """
        mark, self._pushes_left = self.mark(), MAX_PUSHES
        self.lift([entry])
        if (
            self._place(entry, quick=entry.window.length > entry.length)
            or self._place_by_pushing(entry, self._movable(entry), may_pass_on=True)
            or (solve and self._place_with_solver(entry, solve))
        ):
            return True
        self.undo(mark)
        return False

    def clear(self, request: Entry, span: Span) -> None:
        """Gives the request this time, but no seats, and moves out of its way all that can go."""
        self._change(request, span, self._new_seats(request, span))
        around = span.widened(self.board.ledger.changeover)
        for other in self._movable(request):
            if other.span and other.span.overlaps(around):
                self._move(other, lambda there: not there.overlaps(around))

    def advance(self, entries: Sequence[Entry]) -> None:
        """Moves each of these entries earlier if it can be, the first of them first."""
        while True:
            moved = False
            for entry in entries:
                if entry.is_seated and entry.span and entry.span.start > entry.window.start:
                    moved |= self._move(entry, before=entry.span.start)
            # The time that one entry has left may suit another that has had its turn.
            if not moved:
                return

    def put_at(self, entry: Entry, span: Span) -> None:
        """Gives the entry this time and new seats, which are off the board. Nothing is checked."""
        self.lift([entry])
        self._change(entry, span, self._new_seats(entry, span))

    def is_allowed(self, entry: Entry, span: Span) -> bool:
        return entry.window.covers(span) and self._limits(entry, span, self.entries)

    def likely_spans(self, entry: Entry, without: Sequence[Entry]) -> list[Span]:
        """Returns a few spans, well apart, that pass the count if these others were gone."""
        mark, found = self.mark(), list[Span]()
        self._uncount(without)
        spacing = max(SEARCH_SPACING, entry.length / 2)
        for span in self._possible_spans(entry):
            if not found or span.start >= found[-1].start + spacing:
                found.append(span)
                if len(found) == MAX_PUSHED_STARTS:
                    break
        self.undo(mark)
        return found

    def lift(self, entries: Iterable[Entry]) -> None:
        """Takes the entries off the board, and leaves them without a time."""
        for entry in entries:
            self.board.drop(entry.seats)
            self._change(entry, None, entry.desktops)

    def mark(self) -> Mark:
        return len(self.board.journal), len(self.journal)

    def undo(self, mark: Mark) -> None:
        self.board.undo(mark[0])
        while len(self.journal) > mark[1]:
            entry, span, desktops = self.journal.pop()
            entry.span, entry.desktops = span, desktops
            self.board.desktops.update(zip(entry.demands, entry.desktops, strict=False))

    def _change(self, entry: Entry, span: Span | None, desktops: Sequence[SeatGroup]) -> None:
        self.journal.append((entry, entry.span, entry.desktops))
        entry.span, entry.desktops = span, desktops

    def _new_seats(self, entry: Entry, span: Span) -> list[SeatGroup]:
        return [self.board.seats_for(key, demand, span) for key, demand in entry.demands.items()]

    def _uncount(self, entries: Iterable[Entry]) -> None:
        """Takes the entries out of the count and the limits, which is cheaper than lifting them."""
        for entry in entries:
            for seat in entry.seats:
                self.board.count(seat, counted=False)
            self._change(entry, None, entry.desktops)

    def _movable(self, entry: Entry) -> list[Entry]:
        """Returns the other entries that lie in this one's window, and could lie elsewhere."""
        around = entry.window.widened(self.board.ledger.changeover)
        return [
            other
            for other in self.entries.values()
            if other.span and other.span.overlaps(around) and other is not entry
            if other.window.length > other.length and other.is_seated
        ]

    def _possible_spans(self, entry: Entry) -> Iterator[Span]:
        """Yields, earliest first, the spans that pass the count and the limits."""
        board, window = self.board, entry.window
        if entry.latest_start < window.start:
            return
        whole = [board.seats_for(_COUNTING_KEY, each, window) for each in entry.demands.values()]
        has_room = cache(CountCheck(board, [seat for seats in whole for seat in seats]).allows_at)
        start = window.start
        while start <= entry.latest_start:
            span = Span(start, start + entry.length)
            first, last = board.steps(span)
            full = next((step for step in reversed(range(first, last)) if not has_room(step)), None)
            if full is None and self._limits(entry, span, self.entries):
                yield span
            start = ceil_minute(board.moments[(first if full is None else full) + 1])

    def _seat_at(
        self,
        entry: Entry,
        span: Span,
        *,
        moving: bool,
        quick: bool = True,
        solve: Solver | None = None,
    ) -> bool:
        mark = self.mark()
        self._change(entry, span, self._new_seats(entry, span))
        if seat_desktops(self.board, entry.desktops, solve, moving=moving, quick=quick):
            return True
        self.undo(mark)
        return False

    def _place(
        self,
        entry: Entry,
        is_wanted: Callable[[Span], bool] = lambda _: True,
        *,
        before: datetime | None = None,
        quick: bool = True,
    ) -> bool:
        """Seats a lifted entry at its earliest wanted span, without moving any other in time."""
        searches_left, next_search = MAX_SEARCHED_STARTS, entry.window.start
        for span in self._possible_spans(entry):
            if before and span.start >= before:
                break
            if not is_wanted(span):
                continue
            search = searches_left > 0 and span.start >= next_search
            if self._seat_at(entry, span, moving=search, quick=quick):
                return True
            if search:
                searches_left, next_search = searches_left - 1, span.start + SEARCH_SPACING
        return False

    def _place_with_solver(self, entry: Entry, solve: Solver) -> bool:
        return any(
            self._seat_at(entry, span, moving=True, quick=False, solve=solve)
            for span in islice(self._possible_spans(entry), 1)
        )

    def _move(
        self,
        entry: Entry,
        is_wanted: Callable[[Span], bool] = lambda _: True,
        *,
        before: datetime | None = None,
    ) -> bool:
        """Moves a seated entry to its earliest wanted span, or leaves it where it is."""
        mark = self.mark()
        self.lift([entry])
        if self._place(entry, is_wanted, before=before):
            return True
        self.undo(mark)
        return False

    def _place_by_pushing(self, entry: Entry, others: list[Entry], *, may_pass_on: bool) -> bool:
        """Seats a lifted entry by pushing some of `others` aside.

        With `may_pass_on`, one that is pushed aside may push those that have more time than it has.
        """
        gap = self.board.ledger.changeover
        for span in self.likely_spans(entry, others) if others else ():
            around = span.widened(gap)
            near = [other for other in others if other.span and other.span.overlaps(around)]
            near.sort(key=lambda other: other.latest_start)
            while near and self._pushes_left > 0:
                self._pushes_left -= 1
                mark = self.mark()
                pushed = self._seat_in_place_of(entry, span, near)
                if pushed is None:
                    break
                stuck = next(
                    (
                        other
                        for other, old in pushed
                        if not self._reseat(other, old, entry, may_pass_on)
                    ),
                    None,
                )
                if stuck is None:
                    return True
                self.undo(mark)
                near = [other for other in near if not _is_as_hard_to_move(other, stuck)]
        return False

    def _seat_in_place_of(
        self, entry: Entry, span: Span, near: list[Entry]
    ) -> list[tuple[Entry, Span]] | None:
        """Lifts some of `near` and seats the entry. Returns them with their former spans."""
        if (fewest := self._fewest_by_count(entry, span, near)) is None:
            return None
        # The count knows nothing of memory or of which card a seat is on, so it can choose too few.
        for leaving in (fewest, near) if len(fewest) < len(near) else (near,):
            mark, pushed = self.mark(), [(other, other.span) for other in leaving if other.span]
            self.lift(leaving)
            if self._seat_at(entry, span, moving=True, quick=False):
                return pushed
            self.undo(mark)
        return None

    def _fewest_by_count(self, entry: Entry, span: Span, near: list[Entry]) -> list[Entry] | None:
        """Returns those of `near` that must leave, if each stays in turn while the count allows.

        It returns None if even all of them leaving would not be enough.
        """
        board, mark = self.board, self.mark()
        seats = [s for d in entry.demands.values() for s in board.seats_for(_COUNTING_KEY, d, span)]
        count, spans = CountCheck(board, seats), [other.span for other in near]
        limited = not self._limits(entry, span, self.entries)
        self._uncount(near)
        leaving = None
        if count.allows() and self._limits(entry, span, self.entries):
            leaving = []
            for other, its_span in zip(near, spans, strict=True):
                before = self.mark()
                self._change(other, its_span, other.desktops)
                for seat in other.seats:
                    board.count(seat, counted=True)
                if not count.allows_during(other.desktops[0][0]) or (
                    limited and not self._limits(entry, span, self.entries)
                ):
                    self.undo(before)
                    leaving.append(other)
        self.undo(mark)
        return leaving

    def _reseat(self, entry: Entry, old: Span, pusher: Entry, may_pass_on: bool) -> bool:
        """Finds a time for an entry that was pushed aside, beginning with the one that it had."""
        if self.is_allowed(entry, old) and self._seat_at(entry, old, moving=False):
            return True
        if self._place(entry):
            return True
        later = [
            other
            for other in (self._movable(entry) if may_pass_on else ())
            if other.latest_start > entry.latest_start and other is not pusher
        ]
        return self._place_by_pushing(entry, later, may_pass_on=False)


def _is_as_hard_to_move(entry: Entry, stuck: Entry) -> bool:
    """Whether the entry needs at least as much as one that found no other time, and has less."""
    needs, stuck_needs = (
        [(d.profile, d.card_ids, d.seats) for d in each.demands.values()] for each in (entry, stuck)
    )
    return (
        needs == stuck_needs and entry.length >= stuck.length and stuck.window.covers(entry.window)
    )
