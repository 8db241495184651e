"""Makes room with chains of moves: a seat pushes out the cheapest others, which do the same.

A seat costs more each time that it has had to push, so the chain learns what is hard to place.
"""

from collections import defaultdict
from collections.abc import Sequence
from random import Random

from bookables.core.planner.board import Board, Place, best_place
from bookables.core.planner.cards import Card, Seat

CARDS_WEIGHED = 8
TIED_COST = 20


class Chain:
    def __init__(self, board: Board) -> None:
        self.board = board
        self.random = Random(0).random
        self.pushes: dict[Seat, int] = defaultdict(int)
        self.visits: dict[tuple[Seat, Card], int] = defaultdict(int)

    def run(self, waiting: Sequence[Seat], steps: int) -> bool:
        """On failure the board is left half done, for the caller to undo."""
        pool = list(reversed(waiting))
        for _ in range(steps):
            if not pool:
                break
            seat = pool.pop()
            cards = seat.usable
            if len(seat.desktop) > 1 and (node := seat.node):
                cards = [card for card in cards if card.node is node]
            found = best_place(seat, cards)
            # A free seat may be on a node that has no room for the rest of its desktop.
            if found and not (len(seat.desktop) > 1 and self.visits[seat, found[0]]):
                self.board.move(seat, *found)
                self.visits[seat, found[0]] += len(seat.desktop) > 1
                continue
            self.pushes[seat] += 1
            if choice := self._cheapest(seat, cards):
                place, pushed = choice
                self.visits[seat, place[0]] += 1
                self._lift(pushed, pool)
                self.board.move(seat, *place)
            elif seat.node:
                # Its desktop began on a node that cannot take all of its seats.
                pool.append(seat)
                self._lift([other for other in seat.desktop if other.card], pool)
            else:
                return False
        return not pool

    def _lift(self, seats: Sequence[Seat], pool: list[Seat]) -> None:
        for pushed in seats:
            for seat in reversed(pushed.desktop):
                if seat.card:
                    self.board.move(seat, None)
                    pool.append(seat)

    def _cheapest(self, seat: Seat, cards: Sequence[Card]) -> tuple[Place, list[Seat]] | None:
        mask, profile, random = seat.mask, seat.profile, self.random
        cards = [card for card in cards if not mask & card.closed[profile]]
        if len(cards) > CARDS_WEIGHED:
            cards.sort(key=lambda card: crowding(seat, card) * (1 + random()))
        best, least, weighed = None, 0.0, 0
        for card in cards:
            near = [other for other in card.seats if other.mask & seat.halo]
            possible = False
            for slot in card.slots_for(seat):
                if (pushed := self.in_the_way(seat, card, slot, near)) is None:
                    continue
                possible = True
                cost = sum(self._cost(other) for other in pushed) or 0.5
                cost *= (1 + self.visits.get((seat, card), 0)) * (1 + random() / 2)
                if best is None or cost < least:
                    best, least = ((card, slot), pushed), cost
            if (weighed := weighed + possible) == CARDS_WEIGHED:
                break
        return best

    def _cost(self, seat: Seat) -> float:
        assert seat.card is not None
        share = len(seat.desktop) / (seat.card.offer.seats.get(seat.profile) or 1)
        return share * (1 + self.pushes.get(seat, 0)) * (TIED_COST if seat.tied else 1)

    def in_the_way(
        self, seat: Seat, card: Card, slot: int | None, near: Sequence[Seat]
    ) -> list[Seat] | None:
        """What must leave for the seat to fit there. None if one of those cannot."""
        if slot not in (card.offer.shape(seat.profile).starts or (None,)):
            return None
        if card.gaps or slot is not None:
            pushed = [other for other in near if card.clash(seat, slot, other)]
        else:
            mask, profile = seat.mask, seat.profile
            pushed = [
                o for o in near if o.mask & mask and (o.profile != profile or o.slot is not None)
            ]
        if any(other.fixed or other.key == seat.key for other in pushed):
            return None
        levels = card.levels.get((seat.profile, slot is not None), ())
        most = card.offer.seats[seat.profile]
        full = levels[most - 1] & seat.mask if len(levels) >= most else 0
        if len(levels) > most and levels[most] & seat.mask:
            return None
        for other in pushed:
            if other.profile == seat.profile:
                full &= ~other.mask
        peers = [o for o in near if o.profile == seat.profile and not o.fixed and o.key != seat.key]
        while full:
            if not (peers := [other for other in peers if other.mask & full]):
                return None
            pushed.append(peer := self._most_relief(peers, full))
            full &= ~peer.mask
        return pushed if card.node.has_memory(seat) else self._for_memory(seat, card, pushed)

    def _most_relief(self, peers: Sequence[Seat], full: int) -> Seat:
        random, pushes = self.random, self.pushes
        return max(
            peers,
            key=lambda peer: (
                (peer.mask & full).bit_count()
                * (1 + random() / 2)
                / ((1 + pushes.get(peer, 0)) * (TIED_COST if peer.tied else 1))
                / (peer.last - peer.first) ** 0.5
            ),
        )

    def _for_memory(self, seat: Seat, card: Card, pushed: list[Seat]) -> list[Seat] | None:
        node = card.node
        guests = [
            other
            for neighbour in node.cards
            for other in neighbour.seats
            if other.mask & seat.mask and other.memory and not other.fixed
        ]
        guests.sort(key=lambda other: self._cost(other) * (1 + self.random()) / other.memory)
        leaving = {other.desktop[0]: None for other in pushed}
        for step in range(seat.first, seat.last):
            over = node.used[step] + seat.memory - (node.budget or 0)
            over -= sum(other.memory for other in leaving if other.mask >> step & 1)
            for other in guests:
                if over > 0 and other not in leaving and other.mask >> step & 1:
                    leaving[other] = None
                    over -= other.memory
            if over > 0:
                return None
        return list(leaving)


def crowding(seat: Seat, card: Card) -> float:
    """Roughly, the card time that would have to be cleared for the seat."""
    clash = seat.mask & card.blocked[seat.profile]
    seats, total = card.offer.seats, 0.0
    for (profile, _), levels in card.levels.items():
        if levels and (hit := levels[0] & clash):
            depth = hit.bit_count()
            if profile != seat.profile and len(levels) > 1:
                depth = sum([(level & hit).bit_count() for level in levels])
            total += depth / (seats.get(profile) or 1)
    return total


def send_home(board: Board, mark: int) -> None:
    """Takes back the moves since `mark` that turned out not to be needed."""
    origins = {seat: (card, slot) for seat, card, slot, _ in reversed(board.journal[mark:])}
    strays = [
        (seat, card, slot)
        for seat, (card, slot) in origins.items()
        if card and seat.card and len(seat.desktop) == 1 and (seat.card, seat.slot) != (card, slot)
    ]
    while True:
        left = []
        for seat, card, slot in strays:
            if card is not seat.card and card.takes(seat, slot):
                board.move(seat, card, slot)
            else:
                left.append((seat, card, slot))
        if len(left) == len(strays):
            return
        strays = left
