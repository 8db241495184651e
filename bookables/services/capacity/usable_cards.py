"""Decides which cards a desktop can use. Requests, calendars and reseating all ask here."""

from collections.abc import Sequence
from functools import cache

from bookables.core.ledger import CardOffer, Demand
from bookables.models.desktops import Desktop
from bookables.models.fleets import Purpose
from bookables.services.hardware.fleet_access import FleetAccess
from bookables.services.hardware.pool_access import PoolAccess
from bookables.services.hardware.share_matching import ShareMatcher
from bookables.services.storage.storage_pools import DiskAccess


class UsableCards:
    """Answers for many desktops from one snapshot of the site.

    A desktop can use a card if the card offers its profile, the card's node has access to its disk,
    and both the node's fleet and the card's pool are open to it.
    """

    def __init__(self, cards: Sequence[CardOffer], disks: DiskAccess | None = None) -> None:
        matcher = ShareMatcher()
        self.fleets = FleetAccess(cards, matcher)
        self._pools = PoolAccess(matcher)
        self._disks = disks or DiskAccess()
        self._offering = cache(
            lambda node_ids, profile: frozenset(
                card.id for card in cards if profile in card.seats and card.node_id in node_ids
            )
        )

    def usable_cards(
        self,
        owner_id: int,
        node_id: int | None,
        profile: str,
        purpose: Purpose = Purpose.DESKTOPS,
        pool_id: int | None = None,
    ) -> frozenset[int]:
        """Returns the ids of the cards that a desktop can use.

        `node_id` and `pool_id` say where its disk is. With no `node_id`, it could be on any node.
        """
        card_ids = self._offering(self._disks.node_ids(node_id, pool_id), profile)
        return self._pools.open_to(owner_id, self.fleets.narrow(card_ids, owner_id, purpose))

    def demand_of(self, desktop: Desktop, profile: str) -> Demand:
        card_ids = self.usable_cards(
            desktop.owner_id, desktop.node_id, profile, desktop.purpose, desktop.pool_id
        )
        return Demand(profile, card_ids, desktop.gpu_count, desktop.memory_mib)
