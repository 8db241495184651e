"""Divides one profile's seats into batches, given how many cards the profile has at each step.

A batch is the seats that stay together on one card, from the step at which the card *opens* for the
profile to the step at which it *closes*. Finding them is a network flow problem. The network's
points are the boundaries between steps. Each seat is an arc from its start to its end, and each
unused seat at a step is an idle arc across that step.

A path through the network is then one seat of a card, as bookings use it one after another. A card
with 12 seats is a flow of 12 paths from its opening to its closing. Taking such a flow out of the
network leaves a valid network for the other cards, so the batches are found one at a time.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bookables.core.planner.cards import BoardCard, BoardSeat


@dataclass(eq=False, slots=True)
class _Arc:
    """All the seats with the same start and end, or the unused seats at one step."""

    first: int
    last: int
    # How many paths can use the arc. `flow` is how many of the current batch's paths do.
    room: int
    seats: list[BoardSeat] = field(default_factory=list)
    # How many of the seats are on each card now.
    origins: Counter[BoardCard | None] = field(default_factory=Counter)
    flow: int = 0


def divide_into_batches(
    seats: Sequence[BoardSeat], cards: Mapping[int, int], size: int
) -> list[list[BoardSeat]] | None:
    """Returns the seats of each batch, or None if they cannot be divided.

    `cards` has the number of cards at each step, and `size` is the number of seats on one card.
    """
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
    network, batches = _Network(arcs), []
    for closing in closings:
        base_card = network.base_card(closing)
        earlier = {step for step in openings if step < closing}
        base_start = min(
            (s.first for s in seats if s.card is base_card and s.last <= closing), default=0
        )
        for opening in sorted(earlier, key=lambda step: (step != base_start, -step)):
            if (batch := network.take(opening, closing, size, base_card)) is not None:
                openings.remove(opening)
                batches.append(batch)
                break
        else:
            return None
    return batches


class _Network:
    """The arcs that no batch has taken yet, by the step at which they begin and end."""

    def __init__(self, arcs: Sequence[_Arc]) -> None:
        self.leaving: dict[int, list[_Arc]] = defaultdict(list)
        self.arriving: dict[int, list[_Arc]] = defaultdict(list)
        for arc in arcs:
            self.leaving[arc.first].append(arc)
            self.arriving[arc.last].append(arc)

    def base_card(self, closing: int) -> BoardCard | None:
        """Returns the card whose present seats best match a batch that closes at this step.

        The batch is made of that card's seats where possible, so that few bookings move.
        """

        def closes(card: BoardCard | None, profile: str) -> bool:
            return card is not None and not card.carrying(profile) >> closing & 1

        ending = Counter(
            (closes(seat.card, seat.profile), seat.card)
            for arc in self.arriving[closing]
            for seat in arc.seats
        )
        return max(ending, key=lambda entry: (entry[0], ending[entry]), default=(False, None))[1]

    def take(
        self, opening: int, closing: int, size: int, base_card: BoardCard | None
    ) -> list[BoardSeat] | None:
        """Removes a flow of `size` paths between the two steps, and returns its seats. If there is
        no such flow, it returns None and changes nothing.
        """
        used: dict[_Arc, None] = {}
        while size and (path := self._path(opening, closing, base_card)):
            amount = size
            for arc, sign in path:
                own = arc.origins.get(base_card, 0) - arc.flow
                room = own if own > 0 else arc.room - arc.flow
                amount = min(amount, room if sign > 0 else arc.flow)
            for arc, sign in path:
                arc.flow += sign * amount
                used[arc] = None
            size -= amount
        batch: list[BoardSeat] = []
        for arc in used:
            if not size:
                arc.seats.sort(key=lambda seat: seat.card is not base_card)
                taken, arc.seats = arc.seats[: arc.flow], arc.seats[arc.flow :]
                arc.origins.subtract(seat.card for seat in taken)
                arc.room -= arc.flow
                batch += taken
            arc.flow = 0
        return None if size else batch

    def _path(
        self, opening: int, closing: int, base_card: BoardCard | None
    ) -> list[tuple[_Arc, int]]:
        """Finds an augmenting path, preferring seats that are on `base_card` now.

        Each arc comes with 1 if the path follows it, or -1 if the path cancels earlier flow on it.
        """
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
                    elif arc.origins.get(base_card, 0) > arc.flow:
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
