"""Seats on a card where sizes mix. A set of slots is a bit mask."""

from functools import lru_cache

from bookables.core.ledger import Shape

Shapes = tuple[Shape, ...]


def covered(start: int, size: int) -> int:
    return ((1 << size) - 1) << start


@lru_cache(maxsize=1 << 14)
def open_starts(shapes: Shapes, shape: Shape, taken: int) -> tuple[tuple[int, int], ...]:
    """Each free start with its harm, least first. Harm is the slots of all the free placements
    that it would block, so small seats gather where large ones could not be anyway.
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
    count = 0
    for start in sorted(shape.starts):
        if not (slots := covered(start, shape.size)) & taken:
            taken |= slots
            count += 1
    return count
