"""Card pools. A pool is a named set of cards that only the people on its share list can use."""

from collections.abc import Sequence

from sqlalchemy import select, update
from sqlalchemy.orm import selectinload

from bookables.core import max_lengths
from bookables.core.i18n import _, pgettext
from bookables.core.messages import Message
from bookables.core.text import text_problem
from bookables.db import db, fetch_all, writing
from bookables.errors import Conflict, Invalid, NotFound, raise_if_invalid
from bookables.models.card_pools import CardPool
from bookables.models.hardware import Card
from bookables.models.people import User
from bookables.models.shares import ShareList
from bookables.services.base import events, permissions
from bookables.services.changes.site_changes import site_change
from bookables.services.people import share_lists
from bookables.services.people.share_lists import ShareNames


def all_pools(actor: User) -> Sequence[CardPool]:
    permissions.require_admin(actor)
    return fetch_all(
        select(CardPool).options(selectinload(CardPool.share_list)).order_by(CardPool.name)
    )


def get_pool(actor: User, pool_id: int) -> CardPool:
    permissions.require_admin(actor)
    if pool := db.session.get(CardPool, pool_id):
        return pool
    raise NotFound(pgettext("of cards", "There is no such pool."))


def cards_of(pool: CardPool) -> Sequence[Card]:
    return fetch_all(select(Card).filter_by(pool_id=pool.id).order_by(Card.id))


def save_pool(actor: User, pool_id: int | None, name: str, share: ShareNames | None) -> int:
    """Creates or changes a pool, and returns its id."""
    with site_change(actor, Message("cause.pool_not_shared")) as change:
        others = [pool for pool in all_pools(actor) if pool.id != pool_id]
        pool = CardPool(share_list=ShareList()) if pool_id is None else get_pool(actor, pool_id)
        raise_if_invalid({"name": text_problem(name, max_lengths.NAME)})
        if any(other.name.casefold() == name.casefold() for other in others):
            raise Invalid({"name": pgettext("of cards", "Another pool has this name.")})
        changes = events.assign(pool, {"name": name})
        db.session.add(pool)
        if share is not None:
            changes |= share_lists.replace(pool.share_list, share)
        if changes:
            key = (
                "hardware_event.pool_created" if pool_id is None else "hardware_event.pool_changed"
            )
            events.log(actor, Message(key, pool=name), changes=changes)
        db.session.flush()
        if "share" in changes:
            change.check_cards(card.id for card in cards_of(pool))
        return pool.id


def delete_pool(actor: User, pool_id: int) -> None:
    with writing():
        pool = get_pool(actor, pool_id)
        if cards_of(pool):
            raise Conflict(_("Move its cards out of the pool first."))
        db.session.execute(update(Card).filter_by(former_pool=pool).values(former_pool_id=None))
        events.log(actor, Message("hardware_event.pool_deleted", pool=pool.name))
        db.session.delete(pool)
