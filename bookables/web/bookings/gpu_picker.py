"""The GPUs among which a desktop's calendar lets the person choose."""

from dataclasses import dataclass

from bookables.core.priorities import RuleTerms
from bookables.errors import Refused
from bookables.models.desktops import Desktop
from bookables.models.hardware import Resource
from bookables.services.capacity import snapshot
from bookables.services.capacity.gpu_choices import GpuChoices
from bookables.services.hardware import catalog
from bookables.services.hardware.catalog import Offer


@dataclass(frozen=True)
class GpuOption:
    resource: Resource
    # This is None if the resource is no longer enabled on any card.
    offer: Offer | None
    # The rule under which it would be booked, or else the reason why it cannot be.
    rule: RuleTerms | None
    no_rule: str | None = None


def options(desktop: Desktop, chosen: Resource) -> list[GpuOption]:
    """Returns the GPUs that the desktop can have, with the least VRAM first.

    Its usual GPU and the chosen one are always among them, so that the page can say what is wrong.
    """
    offers, kept = {offer.resource: offer for offer in catalog.offers()}, [desktop.resource, chosen]
    listed = list(dict.fromkeys([*offers, *kept]))
    if others := [resource for resource in listed if resource not in kept]:
        choices = GpuChoices()
        closed = [resource for resource in others if choices.why_not(desktop, resource)]
        listed = [resource for resource in listed if resource not in closed]
    return [_option(desktop, resource, offers.get(resource)) for resource in listed]


def _option(desktop: Desktop, resource: Resource, offer: Offer | None) -> GpuOption:
    try:
        return GpuOption(resource, offer, snapshot.rule_of(desktop, resource=resource))
    except Refused as refused:
        return GpuOption(resource, offer, None, str(refused))
