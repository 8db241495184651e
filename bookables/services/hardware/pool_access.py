"""Decides which cards in card pools are open to a person."""

from collections import defaultdict

from sqlalchemy import select

from bookables.db import fetch_rows
from bookables.models.card_pools import CardPool
from bookables.models.hardware import Card
from bookables.services.hardware.share_matching import ShareMatcher

_POOLED_CARDS = select(Card.id, CardPool.share_list_id).join(CardPool, CardPool.id == Card.pool_id)


class PoolAccess:
    """A snapshot of the card pools. On a site that has none, it costs one query."""

    def __init__(self, matcher: ShareMatcher) -> None:
        self._matcher = matcher
        self._cards_by_share_list: dict[int, set[int]] = defaultdict(set)
        for card_id, share_list_id in fetch_rows(_POOLED_CARDS):
            self._cards_by_share_list[share_list_id].add(card_id)
        self._closed_to: dict[int, frozenset[int]] = {}

    @property
    def depends_on_owner(self) -> bool:
        return bool(self._cards_by_share_list)

    def open_to(self, owner_id: int, card_ids: frozenset[int]) -> frozenset[int]:
        """Returns the given cards, without those whose pool is not shared with the owner."""
        if not self._cards_by_share_list:
            return card_ids
        if owner_id not in self._closed_to:
            self._closed_to[owner_id] = frozenset(
                card_id
                for share_list_id, pooled in self._cards_by_share_list.items()
                if not self._matcher.includes(share_list_id, owner_id)
                for card_id in pooled
            )
        return card_ids - self._closed_to[owner_id]
