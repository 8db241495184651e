"""What placement needs to know of a card's health, pool and queued change."""

from datetime import datetime

from sqlalchemy import Select, func, select
from sqlalchemy.orm import selectinload

from bookables import clock
from bookables.core.devices import type_of
from bookables.core.lifecycle import HOLDING, BookingState
from bookables.core.sharing import best_share
from bookables.core.spans import MINUTE
from bookables.db import db, fetch_rows
from bookables.models.bookings import Booking, GpuSession, Seat
from bookables.models.card_pools import CardPool
from bookables.models.hardware import Card
from bookables.models.people import User

NOT_FOR_VMS = "It shares its machine's memory, and cannot be given to a VM."
_QUEUED = select(Card.id).where(Card.queued_at.is_not(None))
_POOLED = select(Card.id, Card.pool_id).where(Card.pool_id.is_not(None))


def obstacle(card: Card) -> str | None:
    if card.faulty:
        return "An admin has marked it faulty."
    if type_of(card.model).is_built_in:
        return NOT_FOR_VMS
    if card.node.cordon:
        return f"Its node is cordoned. {card.node.cordon}"
    return card.ailment


def draining() -> dict[int, datetime]:
    """Each card with a queued change, and when the last session from before it ends."""
    if not fetch_rows(_QUEUED):
        return {}
    query = (
        select(Card.id, func.max(Booking.ends_at))
        .select_from(Booking)
        .join(GpuSession)
        .join(Seat)
        .join(Card)
        .where(Booking.state == BookingState.ACTIVE, GpuSession.started_at <= Card.queued_at)
        .group_by(Card.id)
    )
    now = clock.now()
    return {key: end if end > now else now + MINUTE for key, end in db.session.execute(query)}


class PoolAccess:
    """Which pooled cards are closed to whom. Costs one query on a site without pools."""

    def __init__(self) -> None:
        self._cards: dict[int | None, set[int]] = {}
        for card_id, pool_id in fetch_rows(_POOLED):
            self._cards.setdefault(pool_id, set()).add(card_id)
        self._closed: dict[int, frozenset[int]] = {}

    def open_to(self, owner_id: int, card_ids: frozenset[int]) -> frozenset[int]:
        if not self._cards:
            return card_ids
        if not self._closed:
            # The ledger goes on to ask about everyone who has a booking.
            self._learn(select(Booking.owner_id).where(Booking.state.in_(HOLDING)))
        if owner_id not in self._closed:
            self._learn([owner_id])
        return card_ids - self._closed[owner_id]

    def _learn(self, user_ids: Select[int] | list[int]) -> None:
        now = clock.now()
        pools = db.session.scalars(select(CardPool).where(CardPool.id.in_(self._cards)))
        shares = [(pool.share_list.shares, self._cards[pool.id]) for pool in pools]
        query = select(User).where(User.id.in_(user_ids)).options(selectinload(User.groups))
        for user in db.session.scalars(query):
            person = user.person
            closed = (cards for listed, cards in shares if not best_share(listed, person, now))
            self._closed[user.id] = frozenset[int]().union(*closed)
