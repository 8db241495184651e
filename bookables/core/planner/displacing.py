"""Chooses who gives way: the lowest priority, then the fewest seats, then the newest."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice

from bookables.core.planner.board import Board
from bookables.core.planner.cards import Seat
from bookables.core.planner.counting import Count
from bookables.core.planner.moves import send_home
from bookables.core.planner.programs import Solver
from bookables.core.planner.repacking import MOST_CARDS, Desktop, repack
from bookables.core.planner.seating import seat

# How many guesses of each sort may use chains of moves.
GUESSES = 6


def displace(
    board: Board,
    desktops: Sequence[Desktop],
    priorities: Mapping[int, int],
    solve: Solver | None,
    hasty: bool = False,
) -> bool:
    """Seats the desktops by dropping bookings that `priorities` names, or changes nothing."""
    for level in sorted(set(priorities.values())):
        keys = sorted((key for key, own in priorities.items() if own <= level), reverse=True)
        victims = [board.desktops[key] for key in keys if board.desktops[key][0].card]
        if _Level(board, desktops, victims, hasty).run(solve):
            return True
    return False


class _Level:
    def __init__(
        self, board: Board, desktops: Sequence[Desktop], victims: list[Desktop], hasty: bool
    ) -> None:
        """`victims` are newest first."""
        self.board, self.desktops, self.victims = board, desktops, victims
        self.hasty = hasty
        self.asked = [each for desktop in desktops for each in desktop]
        self.near = [victim for victim in victims if victim[0].mask & self.asked[0].halo]
        self.mark = len(board.journal)
        # One seat more outweighs any difference in age.
        a_seat = len(victims) ** 2 + 1
        self.prices = {v[0].key: a_seat * len(v) + age for age, v in enumerate(victims)}
        self.best: list[Desktop] | None = None
        self.least = (0, 0)

    def run(self, solve: Solver | None) -> bool:
        board = self.board
        self._drop(self.near)
        count = Count(board, self.asked)
        possible = count.allows() and count.has_memory()
        board.undo(self.mark)
        if not possible:
            return False
        if self.hasty:
            return self._take_the_first(count)
        for victim in self._each_alone(count):
            self._weigh([victim])
            if self._is_one_seat():
                break
        else:
            for guess in self._guesses(count):
                self._weigh(guess)
        for everyone in (self.near, self.victims):
            if self.best is None:
                self._weigh(everyone)
        whole_site = len(board.cards) <= MOST_CARDS
        worth_solving = self.best is None or (whole_site and not self._is_one_seat())
        if solve and worth_solving and self._solved_better(solve):
            return True
        return self.best is not None and self._apply(self.best)

    def _take_the_first(self, count: Count) -> bool:
        alone = ([victim] for victim in self._each_alone(count))
        for guess in chain(alone, self._guesses(count), (self.near, self.victims)):
            if self._apply(guess):
                return True
            self.board.undo(self.mark)
        return False

    def _is_one_seat(self) -> bool:
        return self.best is not None and self.least[0] <= 1

    def _each_alone(self, count: Count) -> Iterator[Desktop]:
        tries = 0
        for victim in self.near:
            for each in victim:
                self.board.count(each, counted=False)
            if hopeful := count.allows():
                self._drop([victim])
                hopeful = count.has_memory()
            if hopeful and tries >= GUESSES:
                hopeful = seat(self.board, self.desktops, moving=False)
            self.board.undo(self.mark)
            if hopeful:
                tries += 1
                yield victim

    def _guesses(self, count: Count) -> Iterator[list[Desktop]]:
        def share(victim: Seat) -> float:
            return 1 / ((victim.card and victim.card.offer.seats.get(victim.profile)) or 1)

        def overlap(victim: Seat) -> int:
            return (victim.mask & self.asked[0].mask).bit_count()

        def of(profile: str) -> Callable[[Seat], float]:
            return lambda victim: victim.profile == profile

        profiles = sorted({victim[0].profile for victim in self.near})
        orders = [lambda _: 0, share, lambda s: share(s) * overlap(s), *map(of, profiles)]
        counted = [self._by_count(count, order) for order in orders]
        yield from islice(sorted(filter(None, counted), key=self._cost), GUESSES // 2)
        by_card = defaultdict(list)
        for victim in self.near:
            if victim[0].card in count.wanted:
                by_card[victim[0].card].append(victim)
        for guess in islice(sorted(by_card.values(), key=self._cost), GUESSES):
            if self.best is None or len(by_card) <= MOST_CARDS:
                yield guess

    def _by_count(self, count: Count, order: Callable[[Seat], float]) -> list[Desktop]:
        """Who is left out if all are let back in, in this order, while the count allows."""
        board, lost = self.board, []
        for each in (each for victim in self.near for each in victim):
            board.count(each, counted=False)
        for victim in sorted(self.near, key=lambda victim: (order(victim[0]), victim[0].key)):
            mark = len(board.journal)
            for each in victim:
                board.count(each, counted=True)
            if not count.allows_during(victim[0]):
                board.undo(mark)
                lost.append(victim)
        board.undo(self.mark)
        return lost

    def _weigh(self, guess: list[Desktop]) -> None:
        if self._apply(guess) and (self.best is None or self._loss() < self.least):
            self.best, self.least = guess, self._loss()
        self.board.undo(self.mark)

    def _apply(self, guess: list[Desktop]) -> bool:
        self._drop(guess)
        if not seat(self.board, self.desktops, hasty=self.hasty):
            return False
        self._let_back_in()
        return True

    def _solved_better(self, solve: Solver) -> bool:
        board = self.board
        if repack(board, self.desktops, solve, self.prices) and board.within_caps(self.asked):
            for each in self.asked:
                board.count(each, counted=True)
            self._let_back_in()
            if self.best is None or self._loss() < self.least:
                return True
        board.undo(self.mark)
        return False

    def _let_back_in(self) -> None:
        failures = GUESSES if self.hasty else 0
        for victim in reversed(self.victims):
            if not victim[0].card:
                failures += not seat(self.board, [victim], moving=failures < GUESSES)
        send_home(self.board, self.mark)

    def _drop(self, victims: Sequence[Desktop]) -> None:
        self.board.drop(each for victim in victims for each in victim)

    def _loss(self) -> tuple[int, int]:
        return self._cost([victim for victim in self.victims if not victim[0].card])

    def _cost(self, lost: Sequence[Desktop]) -> tuple[int, int]:
        return sum(map(len, lost)), sum(self.prices[victim[0].key] for victim in lost)
