"""Decides afresh which profile each card carries, among equal-size cards with the same offer.

This helps when there are enough seats in total, but they are scattered over half-empty cards of
other profiles. It moves whole *batches*. A batch is a set of seats of one profile that stay
together on one card for an unbroken stretch of time. There are three stages:

- Work out how many cards each profile must gain or give up at each step.
- Divide each such profile's seats into new batches for that many cards; see `batching`.
- Give each batch a card, in the order of their starts.

A seat that then breaks another rule, such as node memory, is left for a chain of moves.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, reduce
from itertools import count
from operator import or_

from bookables.core.planner.batching import divide_into_batches
from bookables.core.planner.board import Board
from bookables.core.planner.cards import BoardCard, BoardSeat

# Each try says how many existing batches are divided afresh, and how many idle cards may be
# borrowed for that. The small tries come first, because they move few bookings.
TRIES = ((3, 0), (6, 1), (12, 1), (1000, 0), (1000, 2))

Batch = list[BoardSeat]


def replan(board: Board, waiting: Sequence[BoardSeat]) -> list[BoardSeat] | None:
    """Replans the cards for the waiting seats, and returns the seats that still need a card.

    It returns None if it finds no plan, and then the caller must undo the board's changes.
    """
    lead = waiting[0]
    if any(seat.profile != lead.profile or _must_stay(seat) for seat in waiting):
        return None
    alike = defaultdict(list)
    for card in lead.usable:
        if not card.shapes and not card.closed[lead.profile] & lead.mask:
            alike[tuple(card.offer.seats.items())].append(card)
    mark = len(board.journal)
    for cards in sorted(alike.values(), key=len, reverse=True):
        if (left := _Replan(board, cards, waiting).run()) is not None:
            return left
        board.undo(mark)
    return None


class _Replan:
    """One attempt at replanning, on one set of cards that offer the same seats."""

    def __init__(
        self, board: Board, cards: Sequence[BoardCard], waiting: Sequence[BoardSeat]
    ) -> None:
        self.board, self.cards, self.waiting = board, cards, waiting
        # The number of seats on one card, by profile.
        self.sizes = cards[0].offer.seats
        self.lead = waiting[0]
        self.idle_now = cache(lambda step: sum(not card.busy >> step & 1 for card in cards))
        # For each step, how many more cards the new plan uses than the old one.
        self.opened: Counter[int] = Counter()

    def run(self) -> list[BoardSeat] | None:
        if (changes := self._changes()) is None:
            return None
        old: list[BoardSeat] = []
        batches: list[Batch] = []
        for profile in sorted(changes, key=lambda profile: profile == self.lead.profile):
            if (shared := self._rebatch(profile, changes[profile])) is None:
                return None
            batches += shared
            old += [seat for batch in shared for seat in batch if seat.card]
        origins = {seat: seat.card for seat in old}
        for seat in old:
            self.board.move(seat, None)
        return self._give_cards(batches, origins)

    def _changes(self) -> dict[str, Counter[int]] | None:
        """Returns how many cards each profile gains or gives up at each step.

        The request's profile takes idle cards first, and then cards from profiles that have a whole
        card's worth of spare seats. If that is not enough, the result is None.
        """
        lead = self.lead
        changes: dict[str, Counter[int]] = defaultdict(Counter, {lead.profile: Counter()})
        carrying: dict[str, list[list[int]]] = defaultdict(list)
        for card in self.cards:
            for (profile, _), levels in card.levels.items():
                if levels and levels[0] & lead.mask and self.sizes.get(profile):
                    carrying[profile].append(levels)
        for step in range(lead.first, lead.last):
            spare: Counter[str] = Counter()
            for profile, cards in carrying.items():
                depths = (sum([level >> step & 1 for level in levels]) for levels in cards)
                spare[profile] = sum(self.sizes[profile] - depth for depth in depths if depth)
            lacking = len(self.waiting) - spare.pop(lead.profile, 0)
            gained = max(0, -(-lacking // self.sizes[lead.profile]))
            changes[lead.profile][step] = self.opened[step] = gained
            while self.opened[step] > self.idle_now(step):
                able = [profile for profile in spare if spare[profile] >= self.sizes[profile]]
                if not able:
                    return None
                donor = max(able, key=lambda p: (p in changes, spare[p] / self.sizes[p]))
                spare[donor] -= self.sizes[donor]
                changes[donor][step] -= 1
                self.opened[step] -= 1
        return changes

    def _rebatch(self, profile: str, change: Counter[int]) -> list[Batch] | None:
        """Divides a profile's seats into new batches, for its changed number of cards. The batches
        with the most spare seats are broken up first.
        """
        size, focus = self.sizes[profile], sum(1 << step for step in change)
        around = focus | focus << 1 | focus >> 1
        near = [
            batch
            for card in self.cards
            if card.carrying(profile) & around
            for batch in _batches((seat for seat in card.seats if seat.profile == profile), around)
            if not any(map(_must_stay, batch))
        ]

        def spare(batch: Batch) -> int:
            held = sum((seat.mask & focus).bit_count() for seat in batch)
            return (_mask(batch) & focus).bit_count() * size - held

        near.sort(key=spare, reverse=True)
        newcomers = self.waiting if profile == self.lead.profile else ()
        for most, borrowed in dict.fromkeys((min(n, len(near)), b) for n, b in TRIES):
            planned = _cards_by_step(near[:most])
            planned.update(change)
            cards = {
                step: planned[step] + min(borrowed, self.idle_now(step) - self.opened[step])
                for step in range(min(planned), max(planned) + 1)
            }
            seats = [*newcomers, *(seat for batch in near[:most] for seat in batch)]
            if (shared := divide_into_batches(seats, cards, size)) is not None:
                batches = [part for batch in shared for part in _batches(batch)]
                self.opened.update(_cards_by_step(batches))
                self.opened.subtract(planned)
                return batches
        return None

    def _give_cards(
        self, batches: Sequence[Batch], origins: dict[BoardSeat, BoardCard | None]
    ) -> list[BoardSeat] | None:
        """Puts each batch on a card, and returns the seats that did not fit on their batch's card.

        A batch pushes out only batches that start later, so the loop always ends.
        """
        order = count()
        queue = sorted((batch[0].first, next(order), batch) for batch in batches)
        left = []
        while queue:
            first, _, batch = heapq.heappop(queue)
            if (choice := self._card_for(batch, first, origins)) is None:
                return None
            card, pushed = choice
            for other in pushed:
                heapq.heappush(queue, (other[0].first, next(order), other))
                for seat in other:
                    origins.setdefault(seat, card)
                    self.board.move(seat, None)
            for seat in batch:
                if card in seat.usable and card.takes(seat, None):
                    self.board.move(seat, card)
                else:
                    left.append(seat)
        return left

    def _card_for(
        self, batch: Batch, first: int, origins: dict[BoardSeat, BoardCard | None]
    ) -> tuple[BoardCard, list[Batch]] | None:
        """Returns the card on which the batch moves the fewest seats, and the batches that it
        pushes out there.
        """
        mask, staying = _mask(batch), Counter(origins.get(seat) for seat in batch)
        best, least = None, 0
        for card in self.cards:
            if card.busy >> first & 1 or card.closed[batch[0].profile] & mask:
                continue
            if best and -staying[card] + bool(card.busy & mask) >= least:
                continue
            pushed = _batches(card.seats, mask) if card.busy & mask else []
            cost = sum(map(len, pushed)) - staying[card]
            if (best is None or cost < least) and not any(_must_stay(s) for p in pushed for s in p):
                best, least = (card, pushed), cost
        return best


def _must_stay(seat: BoardSeat) -> bool:
    """Whether the seat has a constraint that replanning cannot respect, so that it must stay."""
    return seat.fixed or seat.back_to_back or seat.only_preferred or len(seat.desktop) > 1


def _mask(seats: Iterable[BoardSeat]) -> int:
    return reduce(or_, (seat.mask for seat in seats), 0)


def _batches(seats: Iterable[BoardSeat], touching: int = -1) -> list[Batch]:
    """Splits one card's seats into batches, at each moment that no seat runs across.

    Only the batches that overlap the mask `touching` are returned, each sorted by start.
    """
    batches: list[Batch] = []
    end = -1
    for seat in sorted(seats, key=lambda seat: seat.first):
        if seat.first >= end:
            batches.append([])
        batches[-1].append(seat)
        if seat.last > end:
            end = seat.last
    return [batch for batch in batches if _mask(batch) & touching]


def _cards_by_step(batches: Iterable[Batch]) -> Counter[int]:
    """Returns the number of cards that these batches occupy at each step."""
    return Counter(
        step for batch in batches for step in range(batch[0].first, max(s.last for s in batch))
    )
