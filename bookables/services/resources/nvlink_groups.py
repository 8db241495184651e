"""Stores the NVLink groups that a node reports, and reseats the bookings that would split one."""

from collections.abc import Sequence

from bookables.core.messages import Message
from bookables.db import require_writing
from bookables.models.hardware import Card, Node
from bookables.services.base import events
from bookables.services.bookings import reseating
from hypervisor.model import CardInfo, Mode


def record(node: Node, reported: Sequence[CardInfo]) -> None:
    """Stores each card's group. A card that is missing or unreadable keeps the one that it had."""
    require_writing()
    groups: dict[str, list[str]] = {info.uid: [] for info in reported if not info.problem}
    # A link that either of its ends reports counts for both.
    groups |= {uid: sorted(info.nvlink_group) for info in reported for uid in info.nvlink_group}
    linked: list[Card] = []
    for card in node.cards:
        if (group := groups.get(card.uid, card.nvlink_group)) == card.nvlink_group:
            continue
        card.nvlink_group = group
        if group:
            linked.append(card)
        else:
            unlinked = Message("hardware_event.card_unlinked", card=card.label, node=node.name)
            events.log(None, unlinked)
    if linked:
        _apply_new_links(node, linked)


def _apply_new_links(node: Node, cards: Sequence[Card]) -> None:
    """Tells the admins and reseats bookings, if any of these cards can be booked whole."""
    rows = [row for card in cards for row in card.profiles if row.mode == Mode.EXCLUSIVE]
    if not any(row.enabled for row in rows):
        return
    for labels in dict.fromkeys(tuple(c.label for c in card.linked_cards) for card in cards):
        alert = Message("hardware.cards_linked", cards=list(labels), node=node.name)
        events.notify_admins("card_trouble", alert)
    card_ids, profiles = [card.id for card in cards], {row.profile for row in rows}
    reseating.reseat(card_ids, Message("cause.cards_linked"), profiles=profiles)
