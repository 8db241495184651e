"""Tells whether each card is held, idle or unschedulable now, for the capacity page."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from sqlalchemy import select
from sqlalchemy.orm import joinedload, selectinload

from bookables import clock
from bookables.core.spans import MINUTE, Span
from bookables.db import db, fetch_all
from bookables.models.hardware import Card, Node
from bookables.models.plans import Plan
from bookables.services.capacity import snapshot
from bookables.services.capacity.unbookable_cards import UnbookableCards
from bookables.services.hardware import card_state, freshness


class Use(StrEnum):
    HELD = "held"
    IDLE = "idle"
    UNSCHEDULABLE = "unschedulable"


@dataclass(frozen=True)
class CardUse:
    card: Card
    use: Use
    # Why the card is unschedulable, or None if it is not.
    reason: str | None
    # Whether the reason also keeps out future bookings.
    lasting: bool
    # Whether the card could be read lately, so that its state is known.
    known: bool


def all_nodes() -> Sequence[Node]:
    loads = (selectinload(Node.cards), selectinload(Node.agent), joinedload(Node.fleet))
    return fetch_all(select(Node).filter_by(deleted_at=None).options(*loads).order_by(Node.name))


def unread_nodes() -> list[Node]:
    """Returns the nodes whose cards have never been listed."""
    return [n for n in all_nodes() if not n.cards and (n.read_at is None or n.cards_error)]


def of_every_card() -> list[CardUse]:
    now, nodes = clock.now(), all_nodes()
    ledger = snapshot.load_ledger(nodes, Span(now, now + MINUTE))
    # A booking that has begun starts, in the ledger, at the moment when it was loaded.
    unbookable, loaded_at = UnbookableCards(ledger), clock.now()
    held = {key for hold in ledger.holds if hold.span.start <= loaded_at for key in hold.card_ids}
    plans = _plans_at(now)
    found = []
    for node in nodes:
        status = freshness.status_of_node(node)
        for card in node.cards:
            lasting = unbookable.reason(card)
            reason = lasting or card_state.temporary_reason(card, status, plans[card.id])
            use = Use.UNSCHEDULABLE if reason else Use.HELD if card.id in held else Use.IDLE
            known = freshness.is_current(status) and not card.unreadable
            found.append(CardUse(card, use, reason, lasting is not None, known))
    return found


def _plans_at(now: datetime) -> dict[int, list[Plan]]:
    plans = defaultdict(list)
    for plan in db.session.scalars(select(Plan).where(Plan.ends_at > now, Plan.starts_at <= now)):
        plans[plan.card_id].append(plan)
    return plans
