"""Finds the GPU that a person has chosen for a booking, and lists those that they can choose."""

from collections import Counter

from bookables import clock
from bookables.core import nvlink
from bookables.core.i18n import N_, _, translate
from bookables.core.spans import MINUTE, Span
from bookables.core.text import is_plain
from bookables.errors import Invalid, Refused
from bookables.models.desktops import Desktop
from bookables.models.hardware import Resource
from bookables.services.capacity import snapshot
from bookables.services.capacity.usable_cards import UsableCards
from bookables.services.hardware import catalog
from bookables.services.hardware.card_offers import load_cards
from bookables.services.storage.storage_pools import DiskAccess

NO_SUCH_PROFILE = N_("No profile of that name is open to you.")


def resource_for(desktop: Desktop, profile: str | None) -> Resource:
    """Returns the profile's resource, or the desktop's usual one if no profile is named.

    Whether the desktop may be booked on it is decided by `snapshot.rule_of`.
    """
    if not profile:
        return desktop.resource
    if resource := is_plain(profile) and catalog.find_resource(profile):
        return resource
    raise Invalid({"profile": translate(NO_SUCH_PROFILE)})


class GpuChoices:
    """Says which GPUs are worth offering for a desktop, from one reading of the site's cards."""

    def __init__(self) -> None:
        disks, now = DiskAccess(), clock.now()
        self._cards, _unread = load_cards(disks.nodes([Desktop()]), Span(now, now + MINUTE))
        self._access = UsableCards(self._cards, disks)

    def why_not(self, desktop: Desktop, resource: Resource) -> str | None:
        """Says why the desktop cannot have the GPU even when nothing is booked, if it cannot."""
        try:
            snapshot.rule_of(desktop, resource=resource)
        except Refused as refused:
            return str(refused)
        profile, count = resource.profile, desktop.gpu_count
        demand = self._access.demand_of(desktop, profile)
        usable, seats = demand.card_ids, Counter[int]()
        for card in self._cards:
            if card.id in usable:
                seats[card.node_id] += card.seats[profile]
        if not usable:
            return _(
                "No card that %(desktop)s can use offers %(profile)s.",
                desktop=desktop.name,
                profile=profile,
            )
        if max(seats.values()) < count:
            return _(
                "No node that %(desktop)s can use has enough seats of %(profile)s for it.",
                desktop=desktop.name,
                profile=profile,
            )
        return nvlink.problem(self._cards, demand)
