"""Shares one profile's seats among cards whose number is given for each step.

Seats that follow one another form a lane, which is a path through time whose arcs are seats and
idle steps. A card from its opening to its closing is a flow of as many paths as it has seats, and
taking one such flow away leaves a valid flow for the other cards.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bookables.core.planner.cards import Card, Seat


@dataclass(eq=False, slots=True)
class _Arc:
    first: int
    last: int
    room: int
    seats: list[Seat] = field(default_factory=list)
    # How many of the seats are on each card now.
    origins: Counter[Card | None] = field(default_factory=Counter)
    flow: int = 0


def share_out(
    seats: Sequence[Seat], cards: Mapping[int, int], size: int
) -> list[list[Seat]] | None:
    """The seats of each card's stint, or None. `cards` is by step, and `size` seats a card."""
    held: Counter[int] = Counter()
    by_steps: dict[tuple[int, int], _Arc] = {}
    for seat in seats:
        held[seat.first] += 1
        held[seat.last] -= 1
        if (arc := by_steps.get((seat.first, seat.last))) is None:
            arc = by_steps[seat.first, seat.last] = _Arc(seat.first, seat.last, 0)
        arc.room += 1
        arc.seats.append(seat)
        arc.origins[seat.card] += 1
    arcs, level = list(by_steps.values()), 0
    openings: list[int] = []
    closings: list[int] = []
    for step in range(min(cards), max(cards) + 2):
        level += held[step]
        count, before = cards.get(step, 0), cards.get(step - 1, 0)
        if level > count * size:
            return None
        arcs.append(_Arc(step, step + 1, count * size - level))
        openings += [step] * (count - before)
        closings += [step] * (before - count)
    network, stints = _Network(arcs), []
    for closing in closings:
        leader = network.leader(closing)
        earlier = {step for step in openings if step < closing}
        home = min((s.first for s in seats if s.card is leader and s.last <= closing), default=0)
        for opening in sorted(earlier, key=lambda step: (step != home, -step)):
            if (stint := network.take(opening, closing, size, leader)) is not None:
                openings.remove(opening)
                stints.append(stint)
                break
        else:
            return None
    return stints


class _Network:
    def __init__(self, arcs: Sequence[_Arc]) -> None:
        self.leaving: dict[int, list[_Arc]] = defaultdict(list)
        self.arriving: dict[int, list[_Arc]] = defaultdict(list)
        for arc in arcs:
            self.leaving[arc.first].append(arc)
            self.arriving[arc.last].append(arc)

    def leader(self, closing: int) -> Card | None:
        """The card that most nearly closes there now. Its seats are kept together."""

        def closes(card: Card | None, profile: str) -> bool:
            return card is not None and not card.carrying(profile) >> closing & 1

        ending = Counter(
            (closes(seat.card, seat.profile), seat.card)
            for arc in self.arriving[closing]
            for seat in arc.seats
        )
        return max(ending, key=lambda entry: (entry[0], ending[entry]), default=(False, None))[1]

    def take(self, opening: int, closing: int, size: int, leader: Card | None) -> list[Seat] | None:
        used: dict[_Arc, None] = {}
        while size and (path := self._path(opening, closing, leader)):
            amount = size
            for arc, sign in path:
                own = arc.origins.get(leader, 0) - arc.flow
                room = own if own > 0 else arc.room - arc.flow
                amount = min(amount, room if sign > 0 else arc.flow)
            for arc, sign in path:
                arc.flow += sign * amount
                used[arc] = None
            size -= amount
        stint: list[Seat] = []
        for arc in used:
            if not size:
                arc.seats.sort(key=lambda seat: seat.card is not leader)
                taken, arc.seats = arc.seats[: arc.flow], arc.seats[arc.flow :]
                arc.origins.subtract(seat.card for seat in taken)
                arc.room -= arc.flow
                stint += taken
            arc.flow = 0
        return None if size else stint

    def _path(self, opening: int, closing: int, leader: Card | None) -> list[tuple[_Arc, int]]:
        """An augmenting path that takes few seats from other cards than the leader."""
        reached: dict[int, tuple[_Arc, int] | None] = {}
        queue: deque[tuple[int, tuple[_Arc, int] | None]] = deque([(opening, None)])
        while queue and closing not in reached:
            step, way = queue.popleft()
            if step in reached:
                continue
            reached[step] = way
            for arc in self.arriving[step]:
                if arc.flow and arc.first not in reached:
                    queue.append((arc.first, (arc, -1)))
            idle = None
            for arc in self.leaving[step]:
                if arc.flow < arc.room and arc.last <= closing and arc.last not in reached:
                    if not arc.seats:
                        idle = arc
                    elif arc.origins.get(leader, 0) > arc.flow:
                        queue.appendleft((arc.last, (arc, 1)))
                    else:
                        queue.append((arc.last, (arc, 1)))
            if idle:
                queue.append((idle.last, (idle, 1)))
        path, step = [], closing
        while way := reached.get(step):
            path.append(way)
            step = way[0].first if way[1] > 0 else way[0].last
        return path
