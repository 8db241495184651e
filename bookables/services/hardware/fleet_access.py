"""Decides which nodes are open to a desktop.

A node is open if it is not drained, and its fleet allows the desktop's purpose and is visible to
the desktop's owner.
"""

from collections.abc import Iterable, Sequence
from functools import cache

from sqlalchemy import select

from bookables.core.ledger import CardOffer
from bookables.db import fetch_rows
from bookables.models.fleets import Fleet, Purpose
from bookables.models.hardware import Node
from bookables.services.hardware.share_matching import ShareMatcher

_NODES = select(Node.id, Node.drained, Fleet.capabilities, Fleet.share_list_id).join(Fleet)


class FleetAccess:
    """A snapshot of the nodes and fleets. It is cheap enough to ask once for every booking."""

    def __init__(
        self, cards: Sequence[CardOffer] = (), matcher: ShareMatcher | None = None
    ) -> None:
        self._nodes = fetch_rows(_NODES)
        self._node_of = {card.id: card.node_id for card in cards}
        self._restricted = any(row.share_list_id for row in self._nodes)
        self._is_visible = cache((matcher or ShareMatcher()).includes)
        self._closed = cache(self._closed_nodes)
        self._without = cache(
            lambda card_ids, closed: frozenset(
                key for key in card_ids if self._node_of[key] not in closed
            )
        )

    def narrow(self, card_ids: frozenset[int], owner_id: int, purpose: Purpose) -> frozenset[int]:
        """Returns the given cards, without those on nodes that are closed to the desktop."""
        # If every fleet is visible to everyone, all owners can share one cached answer.
        closed = self._closed(owner_id if self._restricted else None, purpose)
        return self._without(card_ids, closed) if closed else card_ids

    @property
    def depends_on_owner(self) -> bool:
        return self._restricted

    @property
    def depends_on_purpose(self) -> bool:
        """Whether some node allows one purpose and not another."""
        return any(0 < len(set(row.capabilities)) < len(Purpose) for row in self._nodes)

    def open_nodes(self, nodes: Iterable[Node], owner_id: int, purpose: Purpose) -> list[Node]:
        return [node for node in nodes if node.id not in self._closed(owner_id, purpose)]

    def _closed_nodes(self, owner_id: int | None, purpose: Purpose) -> frozenset[int]:
        return frozenset(
            node_id
            for node_id, drained, capabilities, list_id in self._nodes
            if drained
            or purpose not in capabilities
            or (list_id and not self._is_visible(list_id, owner_id))
        )
