"""Which cards a desktop can use: for a request, a calendar, and a booking that is moved."""

from collections.abc import Sequence
from functools import cache

from bookables.core.ledger import CardOffer, Demand
from bookables.models.desktops import Desktop
from bookables.models.fleets import Purpose
from bookables.services.hardware.card_state import PoolAccess
from bookables.services.hardware.fleet_access import FleetAccess
from bookables.services.storage.storage_pools import DiskAccess


class UsableCards:
    def __init__(self, cards: Sequence[CardOffer], disks: DiskAccess | None = None) -> None:
        self.gates = FleetAccess(cards)
        self._pools = PoolAccess()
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
        """`node_id` is where the desktop's disk is. None stands for any desktop of the owner's."""
        card_ids = self._offering(self._disks.node_ids(node_id, pool_id), profile)
        return self._pools.open_to(owner_id, self.gates.narrow(card_ids, owner_id, purpose))

    def demand_of(self, desktop: Desktop, profile: str) -> Demand:
        card_ids = self.usable_cards(
            desktop.owner_id, desktop.node_id, profile, desktop.purpose, desktop.pool_id
        )
        return Demand(profile, card_ids, desktop.gpu_count, desktop.memory_mib)
