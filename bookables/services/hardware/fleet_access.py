"""Which nodes are open to a desktop: by their fleet's visibility and capability, and by drain."""

from collections.abc import Iterable, Sequence
from functools import cache

from sqlalchemy import ColumnElement, false, or_, select, true

from bookables import clock
from bookables.core.ledger import CardOffer
from bookables.core.sharing import ShareKind
from bookables.db import db, fetch_rows
from bookables.models.fleets import Fleet, Purpose
from bookables.models.hardware import Node
from bookables.models.people import User, memberships
from bookables.models.shares import ShareList

_NODES = select(Node.id, Node.drained, Fleet.capabilities, Fleet.share_list_id).join(Fleet)


class FleetAccess:
    """A snapshot, cheap enough to ask once for each booking of a ledger."""

    def __init__(self, cards: Sequence[CardOffer] = ()) -> None:
        self._nodes = fetch_rows(_NODES)
        self._node_of = {card.id: card.node_id for card in cards}
        self._restricted = any(row.share_list_id for row in self._nodes)
        self._audience = cache(_audience)
        self._closed = cache(self._closed_nodes)
        self._without = cache(
            lambda card_ids, closed: frozenset(
                key for key in card_ids if self._node_of[key] not in closed
            )
        )

    def narrow(self, card_ids: frozenset[int], owner_id: int, purpose: Purpose) -> frozenset[int]:
        closed = self._closed(owner_id if self._restricted else None, purpose)
        return self._without(card_ids, closed) if closed else card_ids

    def open_nodes(self, nodes: Iterable[Node], owner_id: int, purpose: Purpose) -> list[Node]:
        return [node for node in nodes if node.id not in self._closed(owner_id, purpose)]

    def _closed_nodes(self, owner_id: int | None, purpose: Purpose) -> frozenset[int]:
        return frozenset(
            node_id
            for node_id, drained, capabilities, list_id in self._nodes
            if drained
            or purpose not in capabilities
            or (list_id and owner_id not in self._audience(list_id))
        )


def _audience(list_id: int) -> frozenset[int]:
    """Everyone whom a share list lets in, in one query."""
    now, tests = clock.now(), list[ColumnElement[bool]]()
    for share in db.session.get_one(ShareList, list_id).shares:
        if share.expires_at is None or share.expires_at > now:
            members = select(memberships.c.user_id).where(memberships.c.group_id == share.target)
            tests.append(
                {
                    ShareKind.EVERYONE: true(),
                    ShareKind.ROLE: User.role == share.target,
                    ShareKind.CATEGORY: User.category_id == share.target,
                    ShareKind.GROUP: User.id.in_(members),
                    ShareKind.USER: User.id == share.target,
                }[share.kind]
            )
    return frozenset(db.session.scalars(select(User.id).where(or_(false(), *tests))))
