"""Says whether seats are legal, straight from the rules. It shares no code with the planner."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import combinations, product


@dataclass
class Gpu:
    node: int
    # By profile: (seats, kind, size, starts). With no starts, the profile has the card to itself.
    profiles: dict
    # Each is (start, end, profile), where a profile of None blocks the card.
    pins: list = field(default_factory=list)
    # The cards to which NVLink joins this one. A card that is out of service is not in `gpus`.
    links: frozenset = frozenset()


@dataclass
class Use:
    profile: str
    start: float
    end: float
    # Each is (card, slot).
    seats: tuple
    memory: int = 0


def faults(gpus, uses, gap=0, budgets=None):
    for use in uses:
        if len({gpus[card].node for card, _ in use.seats}) != 1:
            yield f"not on one node: {use}"
        for card, slot in use.seats:
            if use.profile not in gpus[card].profiles:
                yield f"not offered: {use}"
                return
            if slot not in (gpus[card].profiles[use.profile][3] or [None]):
                yield f"illegal slot: {use}"
                return
            whole = gpus[card].profiles[use.profile][1] == "exclusive"
            if whole and not gpus[card].links <= {other for other, _ in use.seats}:
                yield f"splits an NVLink group: {use}"
            for start, end, profile in gpus[card].pins:
                if profile != use.profile and start < use.end and use.start < end:
                    yield f"against a plan: {use}"
    seats = [(card, slot, use) for use in uses for card, slot in use.seats]
    for (card, slot, one), (other_card, other_slot, other) in combinations(seats, 2):
        if card != other_card:
            continue
        _, kind, size, _ = gpus[card].profiles[one.profile]
        _, other_kind, other_size, _ = gpus[card].profiles[other.profile]
        apart = max(one.start - other.end, other.start - one.end)
        if kind != other_kind:
            if apart < gap:
                yield f"no changeover between {one} and {other}"
        elif apart < 0 and (slot is None or other_slot is None):
            if one.profile != other.profile:
                yield f"two profiles at once: {one} and {other}"
        elif apart < 0 and slot < other_slot + other_size and other_slot < slot + size:
            yield f"slots overlap: {one} and {other}"
    for moment in {use.start for use in uses}:
        present = [use for use in uses if use.start <= moment < use.end]
        held = Counter((card, use.profile) for use in present for card, _ in use.seats)
        for (card, profile), count in held.items():
            if count > gpus[card].profiles[profile][0]:
                yield f"card {card} is overbooked at {moment}"
        for node, budget in (budgets or {}).items():
            if sum(u.memory for u in present if gpus[u.seats[0][0]].node == node) > budget:
                yield f"node {node} lacks memory at {moment}"


def can_seat(gpus, placed, unplaced, gap=0, budgets=None):
    """Tries every way of seating `unplaced` beside `placed`."""
    if any(faults(gpus, placed, gap, budgets)):
        return False
    if not unplaced:
        return True
    use, *rest = unplaced
    places = [
        (card, slot)
        for card, gpu in gpus.items()
        if use.profile in gpu.profiles
        for slot in gpu.profiles[use.profile][3] or [None]
    ]
    choices = dict.fromkeys(tuple(sorted(c)) for c in product(places, repeat=len(use.seats)))
    tried = (Use(use.profile, use.start, use.end, seats, use.memory) for seats in choices)
    return any(can_seat(gpus, [*placed, each], rest, gap, budgets) for each in tried)


@dataclass(frozen=True)
class Promise:
    """What the owner of a floating booking was promised, and what they see of it now."""

    # The window that was asked for, and the length.
    not_before: float
    finish_by: float
    length: float
    start: float
    end: float
    # Whether its time has been fixed.
    fixed: bool = False


def broken_promises(before, after):
    """Compares the floating bookings that hold seats at two moments. Each is a `Promise`, by id."""
    for key, now in after.items():
        if not now.not_before <= now.start < now.end <= now.finish_by:
            yield f"outside its window: {now}"
        if now.end - now.start != now.length:
            yield f"not whole: {now}"
        if (
            key in before
            and before[key].fixed
            and (now.start, now.fixed) != (before[key].start, True)
        ):
            yield f"moved once fixed: {before[key]} to {now}"
