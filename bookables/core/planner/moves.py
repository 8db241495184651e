"""Makes room with a chain of moves, a method that is known as an ejection chain.

A seat that finds no free spot takes the one that is cheapest to clear, and pushes out the seats in
its way. Those then look for a spot in the same manner, until every seat has one or the chain
reaches its limit. A seat becomes more expensive to push out each time that it has had to push
others, so the chain learns to leave alone the seats that are hard to place.
"""

from collections import defaultdict
from collections.abc import Sequence
from random import Random

from bookables.core.planner.board import Board, BoardSpot, best_free_spot, keeping_groups_whole
from bookables.core.planner.cards import BoardCard, BoardSeat

# The most cards that are compared when a seat has to push others out.
MAX_CARDS_COMPARED = 8
# A back-to-back booking costs this many times more to move, since its desktop would have to
# restart.
BACK_TO_BACK_PENALTY = 20


class Chain:
    """One attempt to place seats by pushing out others."""

    def __init__(self, board: Board) -> None:
        self.board = board
        # Random noise keeps the chain from going in circles. The fixed seed makes it repeatable.
        self.random = Random(0).random
        # How often each seat has had to push, and how often it has been tried on each card.
        self.pushes: dict[BoardSeat, int] = defaultdict(int)
        self.visits: dict[tuple[BoardSeat, BoardCard], int] = defaultdict(int)

    def run(self, waiting: Sequence[BoardSeat], max_moves: int) -> bool:
        """Places the waiting seats in at most `max_moves` moves, and returns whether it succeeded.

        On failure the board is left half changed, and the caller must undo that.
        """
        unplaced = list(reversed(waiting))
        for _ in range(max_moves):
            if not unplaced:
                break
            seat = unplaced.pop()
            cards = seat.usable
            if len(seat.desktop) > 1 and (node := seat.node):
                cards = [card for card in cards if card.node is node]
            if seat.linked:
                cards = keeping_groups_whole(seat, [c for c in cards if _can_clear(seat, c)])
            found = best_free_spot(seat, cards)
            # A free seat may be on a node that has no room for the desktop's other seats. So a
            # desktop with several GPUs takes a free seat only on a card that it has not tried.
            if found and not (len(seat.desktop) > 1 and self.visits[seat, found[0]]):
                self.board.move(seat, *found)
                self.visits[seat, found[0]] += len(seat.desktop) > 1
                continue
            self.pushes[seat] += 1
            if choice := self._cheapest(seat, cards):
                place, pushed = choice
                self.visits[seat, place[0]] += 1
                self._lift(pushed, unplaced)
                self.board.move(seat, *place)
            elif seat.node:
                # The desktop's node cannot take all of its seats, so the desktop starts over.
                unplaced.append(seat)
                self._lift([other for other in seat.desktop if other.card], unplaced)
            else:
                return False
        return not unplaced

    def _lift(self, seats: Sequence[BoardSeat], unplaced: list[BoardSeat]) -> None:
        """Takes the seats' whole desktops off the board, and queues them to be placed again."""
        for pushed in seats:
            for seat in reversed(pushed.desktop):
                if seat.card:
                    self.board.move(seat, None)
                    unplaced.append(seat)

    def _cheapest(
        self, seat: BoardSeat, cards: Sequence[BoardCard]
    ) -> tuple[BoardSpot, list[BoardSeat]] | None:
        """Returns the spot that is cheapest to clear, with the seats that must leave it."""
        mask, profile, random = seat.mask, seat.profile, self.random
        cards = [card for card in cards if not mask & card.closed[profile]]
        if len(cards) > MAX_CARDS_COMPARED:
            cards.sort(key=lambda card: clearing_cost(seat, card) * (1 + random()))
        best, least, compared = None, 0.0, 0
        for card in cards:
            near = [other for other in card.seats if other.mask & seat.gap_mask]
            possible = False
            for slot in card.slots_for(seat):
                if (pushed := self.in_the_way(seat, card, slot, near)) is None:
                    continue
                possible = True
                cost = sum(self._cost(other) for other in pushed) or 0.5
                cost *= (1 + self.visits.get((seat, card), 0)) * (1 + random() / 2)
                if best is None or cost < least:
                    best, least = ((card, slot), pushed), cost
            if (compared := compared + possible) == MAX_CARDS_COMPARED:
                break
        return best

    def _cost(self, seat: BoardSeat) -> float:
        """The cost of pushing a seat out: its desktop's share of a card, times the penalties."""
        assert seat.card is not None
        share = len(seat.desktop) / (seat.card.offer.seats.get(seat.profile) or 1)
        return (
            share
            * (1 + self.pushes.get(seat, 0))
            * (BACK_TO_BACK_PENALTY if seat.back_to_back else 1)
        )

    def in_the_way(
        self, seat: BoardSeat, card: BoardCard, slot: int | None, near: Sequence[BoardSeat]
    ) -> list[BoardSeat] | None:
        """Returns the seats that must leave for this one to fit there, or None if they cannot.

        `near` has the card's seats that overlap this one, changeover gap included.
        """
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
        # Seats of the same profile leave too, until the card is no longer full at any step.
        while full:
            if not (peers := [other for other in peers if other.mask & full]):
                return None
            pushed.append(peer := self._best_to_push(peers, full))
            full &= ~peer.mask
        return pushed if card.node.has_memory(seat) else self._push_for_memory(seat, card, pushed)

    def _best_to_push(self, peers: Sequence[BoardSeat], full: int) -> BoardSeat:
        """Chooses the seat that frees the most of the full steps, preferring short ones that are
        easy to move.
        """
        random, pushes = self.random, self.pushes
        return max(
            peers,
            key=lambda peer: (
                (peer.mask & full).bit_count()
                * (1 + random() / 2)
                / ((1 + pushes.get(peer, 0)) * (BACK_TO_BACK_PENALTY if peer.back_to_back else 1))
                / (peer.last - peer.first) ** 0.5
            ),
        )

    def _push_for_memory(
        self, seat: BoardSeat, card: BoardCard, pushed: list[BoardSeat]
    ) -> list[BoardSeat] | None:
        """Returns `pushed` and as many other guests as must leave for the node to have enough
        memory, or None if that cannot be done.
        """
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


def _can_clear(seat: BoardSeat, card: BoardCard) -> bool:
    """Whether the seat could have the whole card, once the seats that can move have left."""
    return not seat.mask & card.closed[seat.profile] and not any(
        other.mask & seat.mask or card.clash(seat, None, other)
        for other in card.seats
        if other.fixed
    )


def clearing_cost(seat: BoardSeat, card: BoardCard) -> float:
    """Estimates how much of the card's time would have to be cleared for the seat."""
    clash = seat.mask & card.blocked[seat.profile]
    seats, total = card.offer.seats, 0.0
    for (profile, _), levels in card.levels.items():
        if levels and (hit := levels[0] & clash):
            depth = hit.bit_count()
            if profile != seat.profile and len(levels) > 1:
                depth = sum([(level & hit).bit_count() for level in levels])
            total += depth / (seats.get(profile) or 1)
    return total


def undo_needless_moves(board: Board, mark: int) -> None:
    """Puts each seat that has moved since `mark` back where it was, if there is room again.

    A search moves more bookings than its result needs. Desktops with several GPUs stay where the
    search put them.
    """
    origins = {seat: (card, slot) for seat, card, slot, _ in reversed(board.journal[mark:])}
    moved = [
        (seat, card, slot)
        for seat, (card, slot) in origins.items()
        if card and seat.card and len(seat.desktop) == 1 and (seat.card, seat.slot) != (card, slot)
    ]
    while True:
        left = []
        for seat, card, slot in moved:
            if card is not seat.card and card.takes(seat, slot):
                board.move(seat, card, slot)
            else:
                left.append((seat, card, slot))
        if len(left) == len(moved):
            return
        moved = left
