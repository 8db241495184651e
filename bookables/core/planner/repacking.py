"""The last resort: lets an exact solver repack the cards and bookings nearest to a request.

A whole site is too large for the solver. So this module picks a few cards, takes the movable
bookings that are nearest in time off them, and writes an integer program in which each variable
says how many seats of some desktops go to one spot. The constraints are the cards' seats and slots,
the changeover gaps, the NVLink groups and the nodes' memory. Everything else stays where it is.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from bookables.core.planner.board import Board, BoardSpot
from bookables.core.planner.cards import BoardCard, BoardNode, BoardSeat, SeatGroup
from bookables.core.planner.moves import clearing_cost
from bookables.core.planner.programs import Program, Solver, Terms

# The most cards, and the most sets of alike desktops, in one program.
MAX_CARDS = 8
MAX_ALIKE_SETS = 110


@dataclass(eq=False)
class _AlikeDesktops:
    """Desktops that are interchangeable. They share their variables, to keep the program small."""

    desktops: list[SeatGroup]
    # For each spot, the variable that counts these desktops' seats on it.
    variables: dict[BoardSpot, int] = field(default_factory=dict)

    @property
    def seat(self) -> BoardSeat:
        """One of the seats, which stands for all of them."""
        return self.desktops[0][0]


# One variable of a card: a seat that stands for its alike desktops, the slot, and the variable.
_Entry = tuple[BoardSeat, int | None, int]


def repack(
    board: Board, waiting: Sequence[SeatGroup], solve: Solver, optional: Mapping[int, int]
) -> bool:
    """Seats the waiting desktops with the solver, and returns whether it succeeded.

    `optional` has the price of each booking that may be displaced, by id, and the solver keeps the
    total price low. On failure the board is left half changed, and the caller must undo that.
    """
    cards = _near_cards(board, waiting[0][0])
    alike_sets = _near_desktops(cards, waiting, optional)
    seats = [seat for alike in alike_sets for desktop in alike.desktops for seat in desktop]
    was = {seat: (seat.card, seat.slot) for seat in seats}
    for seat in seats:
        board.move(seat, None)
    program = Program()
    entries: dict[BoardCard, list[_Entry]] = defaultdict(list)
    guests: dict[BoardNode, list[tuple[BoardSeat, int]]] = defaultdict(list)
    for alike in alike_sets:
        _add_desktops(program, alike, cards, optional.get(alike.seat.key), guests)
        present = Counter(was[seat] for desktop in alike.desktops for seat in desktop)
        for (card, slot), variable in alike.variables.items():
            entries[card].append((alike.seat, slot, variable))
            # The solver starts its search from where the bookings were.
            if (None, None) not in present:
                program.hints[variable] = present[card, slot]
    for card, on_card in entries.items():
        _limit_card(program, card, on_card)
    for node, on_node in guests.items():
        _limit_memory(program, node, on_node)
    if (values := solve(program)) is None:
        return False
    for alike in alike_sets:
        _apply_solution(board, alike, values, was)
    return True


def _near_cards(board: Board, seat: BoardSeat) -> list[BoardCard]:
    """Chooses the cards to repack: those that are easiest to clear for the seat, and then the
    emptiest for each profile on them, to take the seats that must leave.
    """
    cards = list(board.cards.values())
    if len(cards) <= MAX_CARDS:
        return cards
    usable = [card for card in seat.usable if not seat.mask & card.closed[seat.profile]]
    usable.sort(key=lambda card: clearing_cost(seat, card))
    chosen: dict[BoardCard, None] = {}
    for card in usable:
        if len(chosen) < MAX_CARDS // 2:
            chosen |= dict.fromkeys(_group_of(card, seat.profile))
    near = (other for card in chosen for other in card.seats if other.mask & seat.gap_mask)
    roomy = [
        sorted(cards, key=lambda card: (seat.mask & card.blocked[profile]).bit_count())
        for profile in dict.fromkeys(other.profile for other in near)
    ]
    for card in (card for rank in zip(*roomy, strict=True) for card in rank):
        if len(chosen) < MAX_CARDS:
            chosen[card] = None
    return list(chosen)


def _group_of(card: BoardCard, profile: str) -> list[BoardCard]:
    """Returns the cards that a seat of this profile must take along with this one, and itself."""
    group = card.offer.group_for(profile)
    return [c for c in card.node.cards if c.offer.nvlink_group == group] if group else [card]


def _near_desktops(
    cards: Sequence[BoardCard], waiting: Sequence[SeatGroup], optional: Mapping[int, int]
) -> list[_AlikeDesktops]:
    """Chooses the desktops to repack: the waiting ones, then the movable ones nearest in time."""
    asked = waiting[0][0]
    movable = [
        seat.desktop
        for card in cards
        for seat in card.seats
        if seat is seat.desktop[0] and not seat.fixed
        if all(other.card in cards for other in seat.desktop)
    ]
    movable.sort(key=lambda d: (max(d[0].first - asked.last, asked.first - d[0].last), d[0].key))
    alike_sets: dict[object, _AlikeDesktops] = {}
    for number, desktop in enumerate([*waiting, *movable]):
        seat = desktop[0]
        alone = len(desktop) > 1 or seat.only_preferred or seat.key in optional
        key = seat.key if alone else (seat.profile, seat.mask, seat.memory, id(seat.usable))
        if key in alike_sets or len(alike_sets) < MAX_ALIKE_SETS or number < len(waiting):
            alike_sets.setdefault(key, _AlikeDesktops([])).desktops.append(desktop)
    return list(alike_sets.values())


def _add_desktops(
    program: Program,
    alike: _AlikeDesktops,
    cards: Sequence[BoardCard],
    price: int | None,
    guests: dict[BoardNode, list[tuple[BoardSeat, int]]],
) -> None:
    """Adds the variables of some alike desktops, and requires that each desktop is seated on one
    node or, if it has a price, displaced. Their memory is noted in `guests`.
    """
    desktop, lead = alike.desktops[0], alike.seat
    size = len(desktop) * len(alike.desktops)
    places: Counter[BoardSpot] = Counter()
    for seat in desktop if lead.only_preferred else [lead]:
        for card in cards:
            for slot in card.slots_for(seat) if card in seat.usable else ():
                if card.takes(seat, slot):
                    places[card, slot] += 1 if lead.only_preferred else size
    by_node: dict[BoardNode, Terms] = defaultdict(list)
    for (card, slot), count in places.items():
        upper_bound = min(count, card.offer.seats[lead.profile]) if slot is None else 1
        alike.variables[card, slot] = variable = program.variable(upper_bound)
        by_node[card.node].append((variable, 1))
    if lead.linked:
        _keep_groups_whole(program, alike)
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
    program.exactly(seated, len(alike.desktops))


def _keep_groups_whole(program: Program, alike: _AlikeDesktops) -> None:
    """Requires that one desktop takes either all the cards of an NVLink group, or none of them."""
    for (card, _), variable in alike.variables.items():
        for other in _group_of(card, alike.seat.profile):
            if (same := alike.variables.get((other, None))) is None:
                program.exactly([(variable, 1)], 0)
            elif same < variable:
                program.exactly([(variable, 1), (same, -1)], 0)


def _peak_steps(seats: Sequence[BoardSeat]) -> Iterator[int]:
    """Yields the steps at which the number of seats peaks, which is where a start is followed by an
    end. A limit that holds at those steps holds at all of them.
    """
    ends = {seat.last for seat in seats}
    starts = {seat.first for seat in seats}
    rising = None
    for step in sorted(starts | ends):
        if step in ends and rising is not None:
            yield rising
            rising = None
        if step in starts:
            rising = step


def _limit_card(program: Program, card: BoardCard, entries: Sequence[_Entry]) -> None:
    """Adds one card's constraints.

    At any step the card carries one equal-size profile or one kind of mixed sizes, has no more
    seats than it offers, and uses no slot twice. Seats of different kinds keep the changeover gap
    between them.
    """
    shape = card.offer.shape
    for step in _peak_steps([*(seat for seat, _, _ in entries), *card.seats]):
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
            if seat.first <= step and seat.gap_mask >> step & 1:
                kinds[shape(seat.profile).kind].append((variable, 1))
        chosen = [program.variable() for _ in kinds]
        for flag, terms in zip(chosen, kinds.values(), strict=True):
            program.at_most([*terms, (flag, -sum(program.upper_bounds[v] for v, _ in terms))], 0)
        program.at_most([(flag, 1) for flag in chosen], 1)


def _limit_memory(
    program: Program, node: BoardNode, guests: Sequence[tuple[BoardSeat, int]]
) -> None:
    """Adds the constraints that keep a node's guests within its memory at every step."""
    if node.budget is None:
        return
    for step in sorted({step for seat, _ in guests for step in range(seat.first, seat.last)}):
        terms = [(variable, s.memory) for s, variable in guests if s.first <= step < s.last]
        program.at_most(terms, max(0, node.budget - node.used[step]))


def _apply_solution(
    board: Board,
    alike: _AlikeDesktops,
    values: Sequence[int],
    was: Mapping[BoardSeat, tuple[BoardCard | None, int | None]],
) -> None:
    """Puts the seats where the solution says. As many as possible go back to their old spots, those
    of back-to-back bookings first.
    """
    left = Counter({place: values[variable] for place, variable in alike.variables.items()})
    seats = [seat for desktop in alike.desktops for seat in desktop]
    if not left.total():
        board.drop(seats)
        return
    for seat in sorted(seats, key=lambda seat: not seat.back_to_back):
        card, slot = was[seat]
        if seat.only_preferred and seat.preferred:
            card, slot = board.cards[seat.preferred.card_id], seat.preferred.slot
        if card and left[card, slot]:
            left[card, slot] -= 1
            board.move(seat, card, slot)
    for seat, place in zip([s for s in seats if not s.card], left.elements(), strict=True):
        board.move(seat, *place)
