"""Decides which cards a desktop can use. Requests, calendars and reseating all ask here."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cache, cached_property

from sqlalchemy import bindparam, select

from bookables import clock
from bookables.core.ledger import CardOffer, Demand
from bookables.core.lifecycle import HOLDING, QUEUED
from bookables.db import fetch_rows
from bookables.models.bookings import Booking
from bookables.models.card_pools import CardPool
from bookables.models.desktops import Desktop
from bookables.models.fleets import Fleet, Purpose
from bookables.models.shares import ShareEntry
from bookables.services.hardware.fleet_access import FleetAccess
from bookables.services.hardware.pool_access import PoolAccess
from bookables.services.hardware.share_matching import ShareMatcher
from bookables.services.storage.storage_pools import DiskAccess

_EXPIRY_TIMES = (
    select(ShareEntry.expires_at)
    .where(ShareEntry.expires_at <= bindparam("now"))
    .where(
        ShareEntry.list_id.in_(select(CardPool.share_list_id).union(select(Fleet.share_list_id)))
    )
    .order_by(ShareEntry.expires_at)
)
_MADE_BEFORE = select(Booking.id, Booking.created_at).where(
    Booking.state.in_((*HOLDING, *QUEUED)),
    Booking.ends_at > bindparam("now"),
    Booking.created_at < bindparam("made"),
)


class UsableCards:
    """Answers for many desktops from one snapshot of the site.

    A desktop can use a card if the card offers its profile, the card's node has access to its disk,
    and both the node's fleet and the card's pool are open to it.
    """

    def __init__(
        self,
        cards: Sequence[CardOffer],
        disks: DiskAccess | None = None,
        at: datetime | None = None,
    ) -> None:
        self._cards, matcher = cards, ShareMatcher(at)
        self.fleets = FleetAccess(cards, matcher)
        self.pools = PoolAccess(matcher)
        self.disks = disks or DiskAccess()
        self._offering = cache(
            lambda node_ids, profile: frozenset(
                card.id for card in cards if profile in card.seats and card.node_id in node_ids
            )
        )

    def for_booking(self, booking_id: int) -> "UsableCards":
        """Returns the answers for an existing booking.

        It keeps the cards of a pool or a fleet whose share has expired since the booking was made.
        """
        return self._before_expiry.get(booking_id, self)

    @property
    def depends_on_owner(self) -> bool:
        """Whether some fleet or card pool is shared with only some people."""
        return self.fleets.depends_on_owner or self.pools.depends_on_owner

    @property
    def depends_on_booking(self) -> bool:
        """Whether `for_booking` gives some booking other answers."""
        return bool(self._before_expiry)

    @cached_property
    def _before_expiry(self) -> dict[int, "UsableCards"]:
        """The answers for each booking that is older than some share's expiry, by its id."""
        now, is_shared = clock.now(), self.depends_on_owner
        ends = [end for (end,) in fetch_rows(_EXPIRY_TIMES, now=now) if end] if is_shared else []
        if not ends:
            return {}
        # All bookings that were made between two expiries get the same answers.
        until = cache(lambda end: UsableCards(self._cards, self.disks, end - timedelta.resolution))
        rows = fetch_rows(_MADE_BEFORE, now=now, made=ends[-1])
        return {booking_id: until(ends[bisect_right(ends, made)]) for booking_id, made in rows}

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
        card_ids = self._offering(self.disks.node_ids(node_id, pool_id), profile)
        return self.pools.open_to(owner_id, self.fleets.narrow(card_ids, owner_id, purpose))

    def demand_of(self, desktop: Desktop, profile: str) -> Demand:
        card_ids = self.usable_cards(
            desktop.owner_id, desktop.node_id, profile, desktop.purpose, desktop.pool_id
        )
        return Demand(profile, card_ids, desktop.gpu_count, desktop.memory_mib)
