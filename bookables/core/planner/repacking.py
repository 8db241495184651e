"""Packs a neighbourhood of cards and hours afresh, as an integer program."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from bookables.core.planner.board import Board, Place
from bookables.core.planner.cards import Card, Node, Seat
from bookables.core.planner.moves import crowding
from bookables.core.planner.programs import Program, Solver, Terms

MOST_CARDS = 8
MOST_GROUPS = 110

Desktop = Sequence[Seat]


@dataclass(eq=False)
class _Group:
    """Desktops that are alike share their variables, which count seats."""

    desktops: list[Desktop]
    variables: dict[Place, int] = field(default_factory=dict)

    @property
    def seat(self) -> Seat:
        return self.desktops[0][0]


# A group's seats at one slot of a card, and their variable.
_Entry = tuple[Seat, int | None, int]


def repack(
    board: Board, waiting: Sequence[Desktop], solve: Solver, optional: Mapping[int, int]
) -> bool:
    """Seats the waiting desktops. `optional` prices the bookings that may be dropped for that.

    On failure the board is left half done, for the caller to undo.
    """
    cards = _near_cards(board, waiting[0][0])
    groups = _near_groups(cards, waiting, optional)
    seats = [seat for group in groups for desktop in group.desktops for seat in desktop]
    was = {seat: (seat.card, seat.slot) for seat in seats}
    for seat in seats:
        board.move(seat, None)
    program = Program()
    entries: dict[Card, list[_Entry]] = defaultdict(list)
    guests: dict[Node, list[tuple[Seat, int]]] = defaultdict(list)
    for group in groups:
        _add_group(program, group, cards, optional.get(group.seat.key), guests)
        present = Counter(was[seat] for desktop in group.desktops for seat in desktop)
        for (card, slot), variable in group.variables.items():
            entries[card].append((group.seat, slot, variable))
            if (None, None) not in present:
                program.hints[variable] = present[card, slot]
    for card, on_card in entries.items():
        _limit_card(program, card, on_card)
    for node, on_node in guests.items():
        _limit_memory(program, node, on_node)
    if (values := solve(program)) is None:
        return False
    for group in groups:
        _read_back(board, group, values, was)
    return True


def _near_cards(board: Board, seat: Seat) -> list[Card]:
    """Those easiest to clear for the seat, and each profile's emptiest, to take what leaves."""
    cards = list(board.cards.values())
    if len(cards) <= MOST_CARDS:
        return cards
    usable = [card for card in seat.usable if not seat.mask & card.closed[seat.profile]]
    usable.sort(key=lambda card: crowding(seat, card))
    chosen = dict.fromkeys(usable[: MOST_CARDS // 2])
    near = (other for card in chosen for other in card.seats if other.mask & seat.halo)
    roomy = [
        sorted(cards, key=lambda card: (seat.mask & card.blocked[profile]).bit_count())
        for profile in dict.fromkeys(other.profile for other in near)
    ]
    for card in (card for rank in zip(*roomy, strict=True) for card in rank):
        if len(chosen) < MOST_CARDS:
            chosen[card] = None
    return list(chosen)


def _near_groups(
    cards: Sequence[Card], waiting: Sequence[Desktop], optional: Mapping[int, int]
) -> list[_Group]:
    asked = waiting[0][0]
    movable = [
        seat.desktop
        for card in cards
        for seat in card.seats
        if seat is seat.desktop[0] and not seat.fixed
        if all(other.card in cards for other in seat.desktop)
    ]
    movable.sort(key=lambda d: (max(d[0].first - asked.last, asked.first - d[0].last), d[0].key))
    groups: dict[object, _Group] = {}
    for number, desktop in enumerate([*waiting, *movable]):
        seat = desktop[0]
        alone = len(desktop) > 1 or seat.only_home or seat.key in optional
        key = seat.key if alone else (seat.profile, seat.mask, seat.memory, id(seat.usable))
        if key in groups or len(groups) < MOST_GROUPS or number < len(waiting):
            groups.setdefault(key, _Group([])).desktops.append(desktop)
    return list(groups.values())


def _add_group(
    program: Program,
    group: _Group,
    cards: Sequence[Card],
    price: int | None,
    guests: dict[Node, list[tuple[Seat, int]]],
) -> None:
    desktop, lead = group.desktops[0], group.seat
    size = len(desktop) * len(group.desktops)
    places: Counter[Place] = Counter()
    for seat in desktop if lead.only_home else [lead]:
        for card in cards:
            for slot in card.slots_for(seat) if card in seat.usable else ():
                if card.takes(seat, slot):
                    places[card, slot] += 1 if lead.only_home else size
    by_node: dict[Node, Terms] = defaultdict(list)
    for (card, slot), count in places.items():
        top = min(count, card.offer.seats[lead.profile]) if slot is None else 1
        group.variables[card, slot] = variable = program.variable(top)
        by_node[card.node].append((variable, 1))
    seated: Terms = []
    for node, terms in by_node.items():
        if len(desktop) > 1:
            there = program.variable()
            program.exactly([*terms, (there, -size)], 0)
            terms = [(there, 1)]
        seated += terms
        guests[node] += [(lead, variable) for variable, _ in terms if lead.memory]
    if price is not None:
        seated.append((dropped := program.variable(), 1))
        program.costs.append((dropped, price))
    program.exactly(seated, len(group.desktops))


def _crowded_steps(seats: Sequence[Seat]) -> Iterator[int]:
    """A limit need only hold where a start is followed by an end."""
    ends = {seat.last for seat in seats}
    starts = {seat.first for seat in seats}
    rising = None
    for step in sorted(starts | ends):
        if step in ends and rising is not None:
            yield rising
            rising = None
        if step in starts:
            rising = step


def _limit_card(program: Program, card: Card, entries: Sequence[_Entry]) -> None:
    shape = card.offer.shape
    for step in _crowded_steps([*(seat for seat, _, _ in entries), *card.seats]):
        by_profile: dict[tuple[str, bool], Terms] = defaultdict(list)
        by_slot: dict[int, Terms] = defaultdict(list)
        for seat, slot, variable in entries:
            if seat.first <= step < seat.last:
                by_profile[seat.profile, slot is not None].append((variable, 1))
                for covered in () if slot is None else range(slot, slot + shape(seat.profile).size):
                    by_slot[covered].append((variable, 1))
        carried: dict[tuple[str, bool], int] = {}
        for (profile, placed), terms in by_profile.items():
            family = (shape(profile).kind if placed else profile, placed)
            if family not in carried:
                carried[family] = program.variable()
            staying = sum(level >> step & 1 for level in card.levels.get((profile, placed), ()))
            program.at_most([*terms, (carried[family], staying - card.offer.seats[profile])], 0)
        program.at_most([(variable, 1) for variable in carried.values()], 1)
        for terms in by_slot.values():
            program.at_most(terms, 1)
    for step in sorted({seat.first for seat, _, _ in entries}) if card.gaps else ():
        kinds: dict[str, Terms] = defaultdict(list)
        for seat, _, variable in entries:
            if seat.first <= step and seat.halo >> step & 1:
                kinds[shape(seat.profile).kind].append((variable, 1))
        chosen = [program.variable() for _ in kinds]
        for flag, terms in zip(chosen, kinds.values(), strict=True):
            program.at_most([*terms, (flag, -sum(program.tops[v] for v, _ in terms))], 0)
        program.at_most([(flag, 1) for flag in chosen], 1)


def _limit_memory(program: Program, node: Node, guests: Sequence[tuple[Seat, int]]) -> None:
    if node.budget is None:
        return
    for step in sorted({step for seat, _ in guests for step in range(seat.first, seat.last)}):
        terms = [(variable, s.memory) for s, variable in guests if s.first <= step < s.last]
        program.at_most(terms, max(0, node.budget - node.used[step]))


def _read_back(
    board: Board,
    group: _Group,
    values: Sequence[int],
    was: Mapping[Seat, tuple[Card | None, int | None]],
) -> None:
    left = Counter({place: values[variable] for place, variable in group.variables.items()})
    seats = [seat for desktop in group.desktops for seat in desktop]
    if not left.total():
        board.drop(seats)
        return
    for seat in sorted(seats, key=lambda seat: not seat.tied):
        card, slot = was[seat]
        if seat.only_home and seat.home:
            card, slot = board.cards[seat.home.card_id], seat.home.slot
        if card and left[card, slot]:
            left[card, slot] -= 1
            board.move(seat, card, slot)
    for seat, place in zip([s for s in seats if not s.card], left.elements(), strict=True):
        board.move(seat, *place)
