"""Explains why nobody at all can book a card, from the same ledger that decides a booking."""

from collections.abc import Sequence
from functools import cached_property

from sqlalchemy import select

from bookables import clock
from bookables.core import nvlink
from bookables.core.i18n import _
from bookables.core.ledger import CardOffer, Ledger
from bookables.core.sharing import ShareKind
from bookables.db import fetch_all
from bookables.models.hardware import Card
from bookables.models.people import User
from bookables.models.shares import ShareList
from bookables.services.hardware import card_state, catalog
from bookables.services.hardware.share_matching import ShareMatcher


class UnbookableCards:
    """Answers for the cards of all nodes, given a ledger of those nodes."""

    def __init__(self, ledger: Ledger) -> None:
        self._memory, self._offers = ledger.memory, {card.id: card for card in ledger.cards}
        self._shares = {
            each.resource.profile: each.resource.share_list for each in catalog.offers()
        }
        self._matcher = ShareMatcher()
        self._known: dict[tuple[int, ...], bool] = {}

    def reason(self, card: Card) -> str | None:
        """Returns why the card can be booked neither now nor for later, or None if it can."""
        offer, fleet, pool = self._offers.get(card.id), card.node.fleet, card.pool
        if problem := card_state.lasting_reason(card, has_profile=offer is not None):
            return problem
        assert offer is not None
        if not (profiles := [name for name, seats in offer.seats.items() if seats]):
            return _("Devices that Bookables did not make leave it no seat.")
        if not (profiles := [name for name in profiles if self._has_whole_group(offer, name)]):
            return _("It can only be passed through, and another card of its NVLink group cannot.")
        if self._memory.get(card.node_id) == 0:
            return _("Its node's reserves leave no memory for guests.")
        if not self._includes_anyone([fleet.share_list]):
            return _("Its fleet, %(fleet)s, is visible to nobody.", fleet=fleet.name)
        if pool and not self._includes_anyone([pool.share_list, fleet.share_list]):
            return _(
                "Its pool, %(pool)s, is shared with nobody who can use its node.", pool=pool.name
            )
        if not any(self._includes_anyone([self._shares[name]]) for name in profiles):
            return _("None of its profiles is shared with anyone.")
        return None

    def _has_whole_group(self, offer: CardOffer, profile: str) -> bool:
        size = len(offer.group_for(profile))
        return not size or offer.id in nvlink.takeable(list(self._offers.values()), profile, size)

    def _includes_anyone(self, share_lists: Sequence[ShareList | None]) -> bool:
        """Whether some active person is on all of these lists. None stands for everyone."""
        ids = tuple(each.id for each in share_lists if each and not _is_for_everyone(each))
        if ids and ids not in self._known:
            self._known[ids] = any(
                all(self._matcher.includes(key, user_id) for key in ids) for user_id in self._people
            )
        return not ids or self._known[ids]

    @cached_property
    def _people(self) -> Sequence[int]:
        return fetch_all(select(User.id).where(User.active))


def _is_for_everyone(share_list: ShareList) -> bool:
    in_force = (s for s in share_list.shares if s.expires_at is None or s.expires_at > clock.now())
    return any(share.kind is ShareKind.EVERYONE for share in in_force)
