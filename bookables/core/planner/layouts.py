"""Where seats can lie on a card that mixes sizes, as in MIG and memory slicing.

Such a card is a row of slots. A seat covers several neighbouring slots, and may begin only at
certain ones, which its profile's `Shape` lists. Each such position is a *placement*. In this module
a set of slots is an integer, in which bit n stands for slot n.
"""

from functools import lru_cache

from bookables.core.ledger import Shape

Shapes = tuple[Shape, ...]


def covered(start: int, size: int) -> int:
    """Returns the slots that a seat of this size covers if it begins at `start`."""
    return ((1 << size) - 1) << start


@lru_cache(maxsize=1 << 14)
def open_starts(shapes: Shapes, shape: Shape, taken: int) -> tuple[tuple[int, int], ...]:
    """Returns a pair (slots lost, start) for each free placement of `shape`, the best first.

    The slots lost are the total size of the free placements, of any of the card's `shapes`, that a
    seat there would block. Choosing the least gathers small seats where large ones could not go
    anyway.
    """
    free = [
        slots
        for other in shapes
        if other.kind == shape.kind
        for start in other.starts
        if not (slots := covered(start, other.size)) & taken
    ]
    found = [
        (sum(other.bit_count() for other in free if other & slots), start)
        for start in shape.starts
        if not (slots := covered(start, shape.size)) & taken
    ]
    return tuple(sorted(found))


def seats_left(shape: Shape, taken: int) -> int:
    """Returns how many more seats of this shape fit beside the slots that are taken."""
    count = 0
    for start in sorted(shape.starts):
        if not (slots := covered(start, shape.size)) & taken:
            taken |= slots
            count += 1
    return count
