"""The rule for cards that NVLink joins: they are passed through only together, to one desktop.

NVIDIA's vGPU user guide requires this of passthrough. So a desktop that books whole cards takes
whole groups and unlinked cards, which must add up to its number of GPUs. The rule does not apply to
vGPUs, because the node's own driver then keeps every card.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from bookables.core.i18n import _, join_with_or, ngettext
from bookables.core.ledger import CardOffer, Demand


def linked_profiles(cards: Iterable[CardOffer]) -> set[str]:
    """Returns the profiles to which the rule applies on some of these cards."""
    return {p for card in cards if card.nvlink_group for p in card.seats if card.group_for(p)}


def takeable(cards: Sequence[CardOffer], profile: str, count: int) -> frozenset[int]:
    """Returns the ids of the cards that are part of some choice of `count` which splits no group.

    The choice is made among these cards alone, on one node. The profile must be a whole card.
    """
    found: set[int] = set()
    for groups in _whole_groups(cards, profile).values():
        sizes = Counter(map(len, groups))
        fitting = {n for n in sizes if choose(sizes - Counter([n]), count - n) is not None}
        found.update(card_id for group in groups if len(group) in fitting for card_id in group)
    return frozenset(found)


def usable_ids(cards: Sequence[CardOffer], demand: Demand) -> frozenset[int]:
    """Returns the ids of the demand's cards, less those that it could have only by a split."""
    own = [card for card in cards if card.id in demand.card_ids]
    if not any(card.group_for(demand.profile) for card in own):
        return demand.card_ids
    return takeable(own, demand.profile, demand.seats)


def splits_group(cards: Sequence[CardOffer], profile: str) -> bool:
    """Whether one desktop that has exactly these cards would have only a part of some group."""
    return takeable(cards, profile, len(cards)) != {card.id for card in cards}


def choose(sizes: Counter[int], count: int) -> Counter[int] | None:
    """Chooses groups whose sizes add up to `count`, the largest first, or returns None.

    Both `sizes` and the result have the number of groups of each size.
    """
    if count <= 0:
        return Counter() if count == 0 else None
    if not (size := max(+sizes, default=0)):
        return None
    smaller = Counter({other: number for other, number in sizes.items() if other < size})
    for number in range(min(sizes[size], count // size), -1, -1):
        if (rest := choose(smaller, count - number * size)) is not None:
            return rest + Counter({size: number})
    return None


def most_desktops(sizes: Counter[int], count: int) -> int:
    """Returns how many desktops of `count` GPUs these groups can serve, if each chooses in turn."""
    desktops = 0
    while chosen := choose(sizes, count):
        times = min(sizes[size] // number for size, number in chosen.items())
        sizes = sizes - Counter({size: number * times for size, number in chosen.items()})
        desktops += times
    return desktops


def problem(cards: Sequence[CardOffer], demand: Demand) -> str | None:
    """Says why the rule leaves the demand no cards even when all are free, if that is so."""
    profile, own = demand.profile, [card for card in cards if card.id in demand.card_ids]
    per_node = Counter(card.node_id for card in own)
    if usable_ids(own, demand) or max(per_node.values(), default=0) < demand.seats:
        return None
    sizes = sorted({len(group) for card in own if (group := card.group_for(profile))})
    groups = join_with_or(map(str, sizes))
    rule = _(
        "NVLink joins the %(profile)s cards in groups of %(groups)s, and a desktop "
        "must have a whole group.",
        profile=profile,
        groups=groups,
    )
    if any(size <= demand.seats and not takeable(own, profile, size) for size in sizes):
        return rule + " " + _("Part of a group is out of service, or not open to this desktop.")
    return (
        rule
        + " "
        + ngettext("This one has %(num)s GPU.", "This one has %(num)s GPUs.", demand.seats)
    )


def _whole_groups(cards: Sequence[CardOffer], profile: str) -> dict[int, list[list[int]]]:
    """Returns, by node id, the ids of each group whose cards are all here and offer the profile.

    A card that has no link counts as a group of one.
    """
    by_node: dict[int, list[list[int]]] = defaultdict(list)
    members: dict[tuple[int, frozenset[str]], list[int]] = defaultdict(list)
    for card in (card for card in cards if card.seats.get(profile)):
        if group := card.group_for(profile):
            members[card.node_id, group].append(card.id)
        else:
            by_node[card.node_id].append([card.id])
    for (node_id, group), card_ids in members.items():
        if len(card_ids) == len(group):
            by_node[node_id].append(card_ids)
    return by_node
