"""Redraws which profile each of a set of like cards carries, for a request that fits by count.

First it decides how many cards each profile gets at each step. Then `lanes` shares the seats
among stints, a stint being seats that stay together on one card. Last, stints are given cards in
the order of their starts. Whatever then breaks another rule is left for a chain of moves.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, reduce
from itertools import count
from operator import or_

from bookables.core.planner.board import Board
from bookables.core.planner.cards import Card, Seat
from bookables.core.planner.lanes import share_out

# How many stints are shared out afresh, and how many idle cards may be borrowed for that.
# Small tries come first, because they move few bookings.
TRIES = ((3, 0), (6, 1), (12, 1), (1000, 0), (1000, 2))

Stint = list[Seat]


def replan(board: Board, waiting: Sequence[Seat]) -> list[Seat] | None:
    """Returns the seats that still need a card. On None, the caller must undo."""
    lead = waiting[0]
    if any(seat.profile != lead.profile or _is_bound(seat) for seat in waiting):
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
    def __init__(self, board: Board, cards: Sequence[Card], waiting: Sequence[Seat]) -> None:
        self.board, self.cards, self.waiting = board, cards, waiting
        self.sizes = cards[0].offer.seats
        self.lead = waiting[0]
        self.idle_now = cache(lambda step: sum(not card.busy >> step & 1 for card in cards))
        # By step: how many more cards the new plan uses than the old.
        self.opened: Counter[int] = Counter()

    def run(self) -> list[Seat] | None:
        if (changes := self._changes()) is None:
            return None
        old: list[Seat] = []
        stints: list[Stint] = []
        for profile in sorted(changes, key=lambda profile: profile == self.lead.profile):
            if (shared := self._share(profile, changes[profile])) is None:
                return None
            stints += shared
            old += [seat for stint in shared for seat in stint if seat.card]
        origins = {seat: seat.card for seat in old}
        for seat in old:
            self.board.move(seat, None)
        return self._give_cards(stints, origins)

    def _changes(self) -> dict[str, Counter[int]] | None:
        """By profile and step: the cards to gain or lose."""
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
                giver = max(able, key=lambda p: (p in changes, spare[p] / self.sizes[p]))
                spare[giver] -= self.sizes[giver]
                changes[giver][step] -= 1
                self.opened[step] -= 1
        return changes

    def _share(self, profile: str, change: Counter[int]) -> list[Stint] | None:
        size, focus = self.sizes[profile], sum(1 << step for step in change)
        around = focus | focus << 1 | focus >> 1
        near = [
            stint
            for card in self.cards
            if card.carrying(profile) & around
            for stint in _stints((seat for seat in card.seats if seat.profile == profile), around)
            if not any(map(_is_bound, stint))
        ]

        def spare(stint: Stint) -> int:
            held = sum((seat.mask & focus).bit_count() for seat in stint)
            return (_mask(stint) & focus).bit_count() * size - held

        near.sort(key=spare, reverse=True)
        newcomers = self.waiting if profile == self.lead.profile else ()
        for most, borrowed in dict.fromkeys((min(n, len(near)), b) for n, b in TRIES):
            planned = _cover(near[:most])
            planned.update(change)
            cards = {
                step: planned[step] + min(borrowed, self.idle_now(step) - self.opened[step])
                for step in range(min(planned), max(planned) + 1)
            }
            seats = [*newcomers, *(seat for stint in near[:most] for seat in stint)]
            if (shared := share_out(seats, cards, size)) is not None:
                stints = [part for stint in shared for part in _stints(stint)]
                self.opened.update(_cover(stints))
                self.opened.subtract(planned)
                return stints
        return None

    def _give_cards(
        self, stints: Sequence[Stint], origins: dict[Seat, Card | None]
    ) -> list[Seat] | None:
        """A stint pushes out only later ones, so this comes to an end."""
        order = count()
        queue = sorted((stint[0].first, next(order), stint) for stint in stints)
        left = []
        while queue:
            first, _, stint = heapq.heappop(queue)
            if (choice := self._card_for(stint, first, origins)) is None:
                return None
            card, pushed = choice
            for other in pushed:
                heapq.heappush(queue, (other[0].first, next(order), other))
                for seat in other:
                    origins.setdefault(seat, card)
                    self.board.move(seat, None)
            for seat in stint:
                if card in seat.usable and card.takes(seat, None):
                    self.board.move(seat, card)
                else:
                    left.append(seat)
        return left

    def _card_for(
        self, stint: Stint, first: int, origins: dict[Seat, Card | None]
    ) -> tuple[Card, list[Stint]] | None:
        mask, staying = _mask(stint), Counter(origins.get(seat) for seat in stint)
        best, least = None, 0
        for card in self.cards:
            if card.busy >> first & 1 or card.closed[stint[0].profile] & mask:
                continue
            if best and -staying[card] + bool(card.busy & mask) >= least:
                continue
            pushed = _stints(card.seats, mask) if card.busy & mask else []
            cost = sum(map(len, pushed)) - staying[card]
            if (best is None or cost < least) and not any(_is_bound(s) for p in pushed for s in p):
                best, least = (card, pushed), cost
        return best


def _is_bound(seat: Seat) -> bool:
    return seat.fixed or seat.tied or seat.only_home or len(seat.desktop) > 1


def _mask(seats: Iterable[Seat]) -> int:
    return reduce(or_, (seat.mask for seat in seats), 0)


def _stints(seats: Iterable[Seat], touching: int = -1) -> list[Stint]:
    """Splits one card's seats wherever none spans the cut. Each part is in order of start."""
    stints: list[Stint] = []
    end = -1
    for seat in sorted(seats, key=lambda seat: seat.first):
        if seat.first >= end:
            stints.append([])
        stints[-1].append(seat)
        if seat.last > end:
            end = seat.last
    return [stint for stint in stints if _mask(stint) & touching]


def _cover(stints: Iterable[Stint]) -> Counter[int]:
    return Counter(
        step for stint in stints for step in range(stint[0].first, max(s.last for s in stint))
    )
