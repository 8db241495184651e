"""Packs the seats that are held at one moment onto the cards, and counts the room that is left.

The packing is greedy, because it runs for every moment of a calendar. The seats that have the
fewest cards to choose from go first, each onto the cards where they cost the asker least.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from bookables.core import nvlink
from bookables.core.ledger import PASSTHROUGH, Demand, Shape
from bookables.core.planner import layouts


class CardClass(NamedTuple):
    """What a card can carry at some moment. Cards of one class are interchangeable."""

    # Each profile that the card can carry, with its number of seats and its shape. The seats of
    # bookings that cannot move are left out.
    offers: tuple[tuple[str, int, Shape], ...]
    # A bit mask of the slots that are covered by bookings that cannot move.
    taken: int
    # Whether the desktop that asks can use the card.
    usable: bool
    # The groups of bookings that may be put on the card, by their index.
    groups: frozenset[int]
    # This is set only if the card's node must be counted by itself, because its memory is short or
    # because the desktop needs several seats on one node.
    node_id: int | None = None
    # How many more desktops like the asker's the node's memory can hold, if that is a limit.
    most_desktops: int | None = None
    # The uids of the card's NVLink group. The cards of two groups are never interchangeable.
    nvlink_group: frozenset[str] = frozenset()


# A class of cards by its index, with the seats and shape that some profile has on each card.
_Option = tuple[int, int, Shape]


# A packing remembers at most this many counts, which is more than a week of 5-minute steps needs.
_MOST_REMEMBERED = 5000


@lru_cache(maxsize=32)
def packing_for(
    classes: tuple[CardClass, ...], profiles: tuple[str, ...], demand: Demand
) -> "Packing":
    """Returns the packing for cards of these classes.

    It is kept, with the counts that it has made, because one booking changes few of a week's
    moments. A count follows from these arguments and the held seats alone, so it stays true.
    """
    return Packing(Counter(classes), profiles, demand)


class Packing:
    """Counts the free seats for a demand on one set of cards, for any number of held seats."""

    def __init__(
        self, classes: Counter[CardClass], profiles: Sequence[str], demand: Demand
    ) -> None:
        """`profiles` has the profile of each group of bookings."""
        self.classes, self.cards, self.demand = list(classes), list(classes.values()), demand
        self.shapes = [tuple(sorted({s for _, _, s in x.offers if s.starts})) for x in self.classes]
        self.wanted = {i: (seats, shape) for i, seats, shape in self._options(demand.profile)}
        # Whether the demand is for whole cards, of which NVLink joins some.
        self.linked = any(self._group_for(i, shape) for i, (_, shape) in self.wanted.items())
        # Groups of the wanted profile that can use all of its cards need no packing. They take
        # whatever room the others leave.
        self.unpacked: list[int] = []
        self.packed: list[tuple[int, str, list[_Option]]] = []
        for group, profile in enumerate(profiles):
            options = [o for o in self._options(profile) if group in self.classes[o[0]].groups]
            if profile == demand.profile and len(options) == len(self.wanted):
                self.unpacked.append(group)
            elif options:
                self.packed.append((group, profile, sorted(options, key=self._cost)))
        # Where two groups have as many cards, the one with the larger seats goes first.
        self.packed.sort(key=lambda p: (sum(self.cards[o[0]] for o in p[2]), p[2][0][1]))
        self._counts: dict[tuple[int, ...], int] = {}

    def _options(self, profile: str) -> list[_Option]:
        options = [
            (index, seats, shape)
            for index, card_class in enumerate(self.classes)
            for name, seats, shape in card_class.offers
            if name == profile
        ]
        return self._without_split_groups(options, self.cards)

    def _group_for(self, index: int, shape: Shape) -> frozenset[str]:
        return self.classes[index].nvlink_group if shape.kind == PASSTHROUGH else frozenset()

    def _without_split_groups(self, options: list[_Option], cards: Sequence[int]) -> list[_Option]:
        """Leaves out the whole cards of each NVLink group that lacks a card.

        `cards` has the number of cards that are to be had in each class.
        """
        present: dict[frozenset[str], int] = defaultdict(int)
        for index, _, shape in options:
            present[self._group_for(index, shape)] += cards[index]
        split = {group for group, count in present.items() if count < len(group)}
        return (
            [o for o in options if self._group_for(o[0], o[2]) not in split] if split else options
        )

    def _cost(self, option: _Option) -> tuple[float, int, bool, int, int, list[str]]:
        """Ranks a class for a group's seats, first by the wanted seats lost for each of them.

        A whole card is best taken where it has links, since fewer desktops can use those, and a
        vGPU where it has none. The cards of one NVLink group are filled one after another.
        """
        index, seats, shape = option
        card_class = self.classes[index]
        lost = self.wanted[index][0] if card_class.usable and index in self.wanted else 0
        links = len(card_class.nvlink_group) * (-1 if shape.kind == PASSTHROUGH else 1)
        offers, groups = len(card_class.offers), len(card_class.groups)
        uids = sorted(card_class.nvlink_group)
        return lost / seats, links, not card_class.taken, offers, groups, uids

    def free(self, held: tuple[int, ...]) -> int:
        """Returns the seats that the demand can have, given the seats that each group holds."""
        if (count := self._counts.get(held)) is None:
            if len(self._counts) >= _MOST_REMEMBERED:
                self._counts.clear()
            count = self._counts[held] = self._pack_and_count(held)
        return count

    def _pack_and_count(self, held: Sequence[int]) -> int:
        left = list(self.cards)
        # The unused seats on equal-size cards that already carry a profile, by class and profile.
        spare: dict[tuple[int, str], int] = {}
        # Each card on which sizes mix is listed with its class, its kind and the slots taken.
        opened: list[tuple[int, str, int]] = []
        for group, profile, options in self.packed:
            seats = held[group]
            if seats and spare:
                for index, _, _ in options:
                    if unused := spare.get((index, profile)):
                        spare[index, profile] = max(0, unused - seats)
                        seats = max(0, seats - unused)
            for index, most, shape in options:
                if seats <= 0:
                    break
                if shape.starts:
                    seats = self._pack_slots(index, shape, seats, left, opened)
                else:
                    cards = min(left[index], -(-seats // most))
                    left[index] -= cards
                    seats -= cards * most
                    if seats < 0:
                        spare[index, profile] = -seats
        room, usable_room = (
            self._room_in_groups(left) if self.linked else self._room(left, spare, opened)
        )
        # The groups that were not packed first fill the room that the demand cannot have.
        for group in self.unpacked:
            room -= held[group]
        return max(0, min(usable_room, room))

    def _room(
        self, left: list[int], spare: dict[tuple[int, str], int], opened: list[tuple[int, str, int]]
    ) -> tuple[int, int]:
        """Returns the wanted profile's seats that are left, and how many the demand can have."""
        room = usable_room = 0
        by_node: dict[tuple[int, int | None], int] = {}
        for index, (most, shape) in self.wanted.items():
            card_class = self.classes[index]
            if shape.starts:
                seats = left[index] * min(most, layouts.seats_left(shape, card_class.taken)) + sum(
                    min(most, layouts.seats_left(shape, taken))
                    for other, kind, taken in opened
                    if other == index and kind == shape.kind
                )
            else:
                seats = left[index] * most + spare.get((index, self.demand.profile), 0)
            room += seats
            if card_class.usable and card_class.node_id is None:
                usable_room += seats
            elif card_class.usable and card_class.node_id is not None:
                node = card_class.node_id, card_class.most_desktops
                by_node[node] = by_node.get(node, 0) + seats
        each = self.demand.seats
        for (_, most_desktops), seats in by_node.items():
            usable_room += each * min(seats // each, most_desktops or seats)
        return room, usable_room

    def _room_in_groups(self, left: list[int]) -> tuple[int, int]:
        """Does the work of `_room` for whole cards, where a desktop takes whole NVLink groups."""
        options = self._without_split_groups([(i, *o) for i, o in self.wanted.items()], left)
        # For each node, this has the number of usable cards by the size of their group.
        by_node: dict[tuple[int | None, int | None], Counter[int]] = defaultdict(Counter)
        for index, _, _ in options:
            if (card_class := self.classes[index]).usable:
                node = card_class.node_id, card_class.most_desktops
                by_node[node][len(card_class.nvlink_group) or 1] += left[index]
        desktops = 0
        for (_, most), cards in by_node.items():
            sizes = Counter({size: count // size for size, count in cards.items()})
            fitting = nvlink.most_desktops(sizes, self.demand.seats)
            desktops += min(fitting, most or fitting)
        return sum(left[index] for index, _, _ in options), desktops * self.demand.seats

    def _pack_slots(
        self,
        index: int,
        shape: Shape,
        seats: int,
        left: list[int],
        opened: list[tuple[int, str, int]],
    ) -> int:
        """Packs seats into the slots of one class of cards, and returns how many did not fit."""
        position = 0
        while seats and (position < len(opened) or left[index]):
            if position == len(opened):
                left[index] -= 1
                opened.append((index, shape.kind, self.classes[index].taken))
            other, kind, taken = opened[position]
            while (other, kind) == (index, shape.kind) and seats:
                if not (starts := layouts.open_starts(self.shapes[index], shape, taken)):
                    break
                taken |= layouts.covered(starts[0][1], shape.size)
                seats -= 1
            opened[position] = (other, kind, taken)
            position += 1
        return seats
