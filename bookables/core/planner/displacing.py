"""Chooses which bookings give up their seats when a request fits in no other way.

A *victim* is a booking that the request is allowed to displace. The search first considers only the
victims of the lowest priority, and adds the next priority only if that fails. Within one such round
it tries several *guesses*, each a set of victims to drop. It keeps the guess that loses the fewest
seats, and among equals the one that hits the newest bookings. A dropped booking that still fits
somewhere afterwards gets a seat again, and is not displaced.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice

from bookables.core.planner.board import Board
from bookables.core.planner.cards import BoardSeat, SeatGroup
from bookables.core.planner.counting import CountCheck
from bookables.core.planner.moves import undo_needless_moves
from bookables.core.planner.programs import Solver
from bookables.core.planner.repacking import MAX_CARDS, repack
from bookables.core.planner.seating import seat_desktops

# This limits how many guesses of each kind are tried with chains of moves, which are slow.
MAX_GUESSES = 6


def displace(
    board: Board,
    desktops: Sequence[SeatGroup],
    priorities: Mapping[int, int],
    solve: Solver | None,
    quick: bool = False,
) -> bool:
    """Seats the desktops by displacing other bookings. If it cannot, the board stays as it was.

    `priorities` has the priority of each victim, by booking id. A `quick` search takes the first
    guess that works, instead of the best.
    """
    for level in sorted(set(priorities.values())):
        keys = sorted((key for key, own in priorities.items() if own <= level), reverse=True)
        victims = [board.desktops[key] for key in keys if board.desktops[key][0].card]
        if _Round(board, desktops, victims, quick).run(solve):
            return True
    return False


class _Round:
    """One round of the search, among the victims up to one priority."""

    def __init__(
        self, board: Board, desktops: Sequence[SeatGroup], victims: list[SeatGroup], quick: bool
    ) -> None:
        """`victims` must be sorted with the newest booking first."""
        self.board, self.desktops, self.victims = board, desktops, victims
        self.quick = quick
        self.asked = [each for desktop in desktops for each in desktop]
        # The victims that overlap the request, changeover gap included.
        self.overlapping = [victim for victim in victims if victim[0].mask & self.asked[0].gap_mask]
        self.mark = len(board.journal)
        # The price of displacing a booking grows with its seats and its age. One more seat
        # outweighs any difference in age.
        seat_price = len(victims) ** 2 + 1
        self.prices = {v[0].key: seat_price * len(v) + age for age, v in enumerate(victims)}
        # The best guess so far, and its loss as (seats, price).
        self.best: list[SeatGroup] | None = None
        self.best_loss = (0, 0)

    def run(self, solve: Solver | None) -> bool:
        """Leaves the best displacement that it finds on the board, or returns False."""
        board = self.board
        # Give up at once if the request fails the count even with all of these victims gone.
        self._drop(self.overlapping)
        count = CountCheck(board, self.asked)
        possible = count.allows() and count.has_memory()
        board.undo(self.mark)
        if not possible:
            return False
        if self.quick:
            return self._apply_first_that_works(count)
        for victim in self._single_victims(count):
            self._try_guess([victim])
            if self._best_is_one_seat():
                break
        else:
            for guess in self._guesses(count):
                self._try_guess(guess)
        for everyone in (self.overlapping, self.victims):
            if self.best is None:
                self._try_guess(everyone)
        whole_site = len(board.cards) <= MAX_CARDS
        worth_solving = self.best is None or (whole_site and not self._best_is_one_seat())
        if solve and worth_solving and self._solved_better(solve):
            return True
        return self.best is not None and self._apply(self.best)

    def _apply_first_that_works(self, count: CountCheck) -> bool:
        alone = ([victim] for victim in self._single_victims(count))
        for guess in chain(alone, self._guesses(count), (self.overlapping, self.victims)):
            if self._apply(guess):
                return True
            self.board.undo(self.mark)
        return False

    def _best_is_one_seat(self) -> bool:
        """Whether the best guess loses at most one seat, so that searching on is not worth it."""
        return self.best is not None and self.best_loss[0] <= 1

    def _single_victims(self, count: CountCheck) -> Iterator[SeatGroup]:
        """Yields each victim whose seats alone might be enough, newest first."""
        tries = 0
        for victim in self.overlapping:
            for each in victim:
                self.board.count(each, counted=False)
            if promising := count.allows():
                self._drop([victim])
                promising = count.has_memory()
            if promising and tries >= MAX_GUESSES:
                promising = seat_desktops(self.board, self.desktops, moving=False)
            self.board.undo(self.mark)
            if promising:
                tries += 1
                yield victim

    def _guesses(self, count: CountCheck) -> Iterator[list[SeatGroup]]:
        """Yields sets of victims: first those that the count suggests, then those of each card."""

        def share(victim: BoardSeat) -> float:
            return 1 / ((victim.card and victim.card.offer.seats.get(victim.profile)) or 1)

        def overlap(victim: BoardSeat) -> int:
            return (victim.mask & self.asked[0].mask).bit_count()

        def of(profile: str) -> Callable[[BoardSeat], float]:
            return lambda victim: victim.profile == profile

        profiles = sorted({victim[0].profile for victim in self.overlapping})
        orders = [lambda _: 0, share, lambda s: share(s) * overlap(s), *map(of, profiles)]
        counted = [self._guess_by_count(count, order) for order in orders]
        yield from islice(sorted(filter(None, counted), key=self._cost), MAX_GUESSES // 2)
        by_card = defaultdict(list)
        for victim in self.overlapping:
            if victim[0].card in count.wanted:
                by_card[victim[0].card].append(victim)
        for guess in islice(sorted(by_card.values(), key=self._cost), MAX_GUESSES):
            if self.best is None or len(by_card) <= MAX_CARDS:
                yield guess

    def _guess_by_count(
        self, count: CountCheck, order: Callable[[BoardSeat], float]
    ) -> list[SeatGroup]:
        """Returns the victims that are left over if all are dropped, and then counted again in this
        order for as long as the request still passes the count.
        """
        board, lost = self.board, []
        for each in (each for victim in self.overlapping for each in victim):
            board.count(each, counted=False)
        for victim in sorted(
            self.overlapping, key=lambda victim: (order(victim[0]), victim[0].key)
        ):
            mark = len(board.journal)
            for each in victim:
                board.count(each, counted=True)
            if not count.allows_during(victim[0]):
                board.undo(mark)
                lost.append(victim)
        board.undo(self.mark)
        return lost

    def _try_guess(self, guess: list[SeatGroup]) -> None:
        """Tries a guess, remembers it if it is the best so far, and restores the board."""
        if self._apply(guess) and (self.best is None or self._loss() < self.best_loss):
            self.best, self.best_loss = guess, self._loss()
        self.board.undo(self.mark)

    def _apply(self, guess: list[SeatGroup]) -> bool:
        """Drops these victims and seats the request. On failure the caller must undo that."""
        self._drop(guess)
        if not seat_desktops(self.board, self.desktops, quick=self.quick):
            return False
        self._reseat_victims()
        return True

    def _solved_better(self, solve: Solver) -> bool:
        """Lets the solver choose the victims, and keeps its result if that beats the best guess."""
        board = self.board
        if repack(board, self.desktops, solve, self.prices) and board.within_caps(self.asked):
            for each in self.asked:
                board.count(each, counted=True)
            self._reseat_victims()
            if self.best is None or self._loss() < self.best_loss:
                return True
        board.undo(self.mark)
        return False

    def _reseat_victims(self) -> None:
        """Gives a seat again to each dropped victim that still fits, oldest first."""
        failures = MAX_GUESSES if self.quick else 0
        for victim in reversed(self.victims):
            if not victim[0].card:
                failures += not seat_desktops(self.board, [victim], moving=failures < MAX_GUESSES)
        undo_needless_moves(self.board, self.mark)

    def _drop(self, victims: Sequence[SeatGroup]) -> None:
        self.board.drop(each for victim in victims for each in victim)

    def _loss(self) -> tuple[int, int]:
        """Returns the cost of the victims that are off the board now."""
        return self._cost([victim for victim in self.victims if not victim[0].card])

    def _cost(self, lost: Sequence[SeatGroup]) -> tuple[int, int]:
        """Returns the number of seats and the total price of these victims."""
        return sum(map(len, lost)), sum(self.prices[victim[0].key] for victim in lost)
