"""The launch dialog, which shows the cards that could take a desktop now, and why others cannot."""

from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import select

from bookables import clock
from bookables.core import nvlink
from bookables.core.admission import Refusal, Situation, StartKind, broken_limit, has_room
from bookables.core.devices import ResourceType
from bookables.core.i18n import _, format_number
from bookables.core.ledger import NodeMemory, memory_at_launch
from bookables.core.placement import NEIGHBOURHOOD
from bookables.core.spans import MINUTE, Span
from bookables.db import fetch_all
from bookables.errors import Invalid, Refused
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop
from bookables.models.hardware import CardProfile
from bookables.models.people import User
from bookables.services.base import permissions
from bookables.services.base.site import get_site
from bookables.services.bookings import new_booking
from bookables.services.capacity.resource_choice import ResourceSituations
from bookables.services.capacity.seat_request import LaunchChoice, Request, on_cards
from bookables.services.hardware import catalog, freshness
from bookables.services.hardware.allocation import Allocation, allocations
from bookables.services.storage import storage_pools


class Case(StrEnum):
    """Whether a card can take the desktop, and if not, why."""

    FITS = "fits"
    TOO_LITTLE_FREE = "too_little_free"
    TOO_SMALL = "too_small"
    NODE_MEMORY = "node_memory"
    # The card is out of service, is closed to the owner or has no profile for the desktop, or the
    # owner's rule does not allow this start.
    NOT_OFFERED = "not_offered"


@dataclass(frozen=True)
class Option:
    """One card in the dialog."""

    allocation: Allocation
    case: Case
    # The profiles that would fit now, smallest first. Only memory slicing offers more than one.
    profiles: tuple[CardProfile, ...] = ()
    memory: NodeMemory | None = None
    # Why the owner may not start on this card's profile, however much of the card is free.
    refusal: Refusal | None = None
    # Whether the desktop could have the card only by splitting its NVLink group.
    splits_group: bool = False

    @property
    def free_mib(self) -> int | None:
        total = self.allocation.card.vram_mib
        return None if total is None else max(0, total - self.allocation.vram_mib)

    @property
    def has_quota(self) -> bool:
        """Whether the person can choose how much of this card's VRAM the desktop gets."""
        return self.allocation.card.chosen_mode == "memory_slicing"


@dataclass(frozen=True)
class Dialog:
    desktop: Desktop
    span: Span
    type: ResourceType | None
    least_vram_mib: int | None
    options: list[Option]


def dialog(actor: User, desktop_id: int, minutes: int) -> Dialog:
    """Returns the dialog for a session that starts now and lasts `minutes`."""
    desktop = permissions.get_desktop(actor, desktop_id)
    nodes = storage_pools.nodes_with_disk_access(desktop)
    now = clock.now()
    span = Span(now, now + minutes * MINUTE)
    cards = allocations([node.id for node in nodes])
    own = [(a, p) for a in cards for p in a.card.profiles if p.profile == desktop.resource.profile]
    kind, least_vram_mib = (own[0][0].type, own[0][1].vram_mib) if own else (None, None)
    checker = _CardChecker(desktop, least_vram_mib, span, cards)
    shown = [a for a in cards if a.card.present and not a.card.removed and kind in (None, a.type)]
    return Dialog(
        desktop, span, kind, least_vram_mib, [checker.option(allocation) for allocation in shown]
    )


def launch(
    actor: User, desktop_id: int, minutes: int, card_id: int, quota_mib: int | None = None
) -> Booking:
    """Starts the desktop now on the chosen card, under the same rules as any other booking."""
    offered = dialog(actor, desktop_id, minutes)
    option = next((o for o in offered.options if o.allocation.card.id == card_id), None)
    if option is None:
        raise Invalid({"card_id": _("This desktop cannot use that card.")})
    if option.refusal:
        request = Request([offered.desktop], offered.span, StartKind.NOW)
        raise new_booking.with_alternatives(Refused(option.refusal), request, actor)
    if option.case is not Case.FITS:
        raise Invalid({"card_id": explain(option, offered)})
    if quota_mib is not None and not option.has_quota:
        raise Invalid({"quota_mib": _("Only a card in memory slicing takes a quota.")})
    least_vram_mib, most = offered.least_vram_mib or 0, option.profiles[-1].vram_mib or 0
    if quota_mib is not None and not least_vram_mib <= quota_mib <= most:
        problem = _(
            "Choose from %(least)s to %(most)s GiB.",
            least=format_number(least_vram_mib / 1024, 3),
            most=format_number(most / 1024, 3),
        )
        raise Invalid({"quota_mib": problem})
    row = next(row for row in option.profiles if (row.vram_mib or 0) >= (quota_mib or 0))
    resource = catalog.find_resource(row.profile)
    assert resource is not None
    choice = LaunchChoice(_cards_for(offered.desktop, option.allocation), resource)
    return new_booking.start_now(actor, desktop_id, minutes, choice=choice)


def visible_booking_ids(actor: User, offered: Dialog) -> set[int]:
    """Returns the ids of the dialog's bookings that the actor may see by name and may end."""
    ids = [tenant.booking.id for option in offered.options for tenant in option.allocation.tenants]
    visible = permissions.visible_to(actor, Booking.owner_id)
    return set(fetch_all(select(Booking.id).where(Booking.id.in_(ids), visible)))


def explain(option: Option, offered: Dialog) -> str:
    """Says why the card cannot take the desktop. The text is empty if it can."""

    def gib(mib: float | None) -> str:
        return f"{format_number((mib or 0) / 1024, 2)} GiB"

    card, memory = option.allocation.card, option.memory
    if option.case is Case.TOO_SMALL:
        return _(
            "Its whole VRAM, %(whole)s, is less than the %(needed)s needed. "
            "Removing desktops will not help.",
            whole=gib(card.vram_mib),
            needed=gib(offered.least_vram_mib),
        )
    if option.case is Case.NODE_MEMORY and memory:
        return _(
            "Its node lacks memory: %(total)s in total, of which 90%% can be given out, "
            "%(used)s used and %(required)s required. That is %(short)s short.",
            total=gib(memory.total_mib),
            used=gib(memory.used_mib),
            required=gib(memory.required_mib),
            short=gib(memory.short_mib),
        )
    if option.case is Case.TOO_LITTLE_FREE:
        if option.allocation.tenants and not option.allocation.queued:
            return _("Too little is free now. Removing a desktop from it may make room.")
        return _("Too little is free now: it is booked or set aside for part of that time.")
    if option.case is Case.NOT_OFFERED:
        if not card.usable or card.node.drained or freshness.unreachable_or_stale([card.node]):
            return _("It is out of service.")
        if option.splits_group:
            others = ", ".join(other.label for other in card.linked_cards if other is not card)
            return _(
                "NVLink joins it to %(others)s, and a desktop must have the whole group.",
                others=others,
            )
        return (
            option.refusal.detail
            if option.refusal
            else _("It offers you no profile for this desktop.")
        )
    return ""


def _cards_for(desktop: Desktop, allocation: Allocation) -> frozenset[int]:
    """Returns the ids of the cards that the desktop may use if this card is chosen.

    A desktop with several GPUs may need several cards, so it may use any card of that node.
    """
    cards = allocation.card.node.cards if desktop.gpu_count > 1 else [allocation.card]
    return frozenset(card.id for card in cards)


class _CardChecker:
    """Decides, card by card, whether the desktop could start there."""

    def __init__(
        self, desktop: Desktop, least_vram_mib: int | None, span: Span, cards: list[Allocation]
    ) -> None:
        self.desktop, self.least_vram_mib, self.span = desktop, least_vram_mib, span
        self.running = {(a.card.node_id, t.booking) for a in cards for t in a.tenants}
        request = Request([desktop], span, StartKind.NOW)
        situations = ResourceSituations(request, span.widened(NEIGHBOURHOOD))
        # This has each profile that is large enough, and that the desktop may be booked on.
        self.situations: dict[str, Situation] = {}
        for offer in catalog.offers():
            large_enough = least_vram_mib and (offer.vram_mib or 0) >= least_vram_mib
            if large_enough or offer.resource is desktop.resource:
                with suppress(Refused):
                    self.situations[offer.resource.profile] = situations.on(offer.resource)
        self.takeable = {
            profile: nvlink.usable_ids(situation.ledger.cards, situation.demands[0])
            for profile, situation in self.situations.items()
        }
        self.refusals = {
            profile: broken_limit(situation, span, StartKind.NOW)
            for profile, situation in self.situations.items()
        }

    def option(self, allocation: Allocation) -> Option:
        card = allocation.card
        if card.vram_mib and self.least_vram_mib and card.vram_mib < self.least_vram_mib:
            return Option(allocation, Case.TOO_SMALL)
        if not (offered := self._offered(allocation)):
            return Option(allocation, Case.NOT_OFFERED)
        if not (offered := [row for row in offered if card.id in self.takeable[row.profile]]):
            return Option(allocation, Case.NOT_OFFERED, splits_group=bool(card.nvlink_group))
        if not (allowed := [row for row in offered if not self.refusals[row.profile]]):
            return Option(allocation, Case.NOT_OFFERED, refusal=self.refusals[offered[0].profile])
        candidates = allowed if card.chosen_mode == "memory_slicing" else allowed[:1]
        if fitting := tuple(row for row in candidates if self._fits(allocation, row)):
            return Option(allocation, Case.FITS, fitting)
        memory = self._memory(allocation, candidates[0])
        if memory and memory.short_mib:
            return Option(allocation, Case.NODE_MEMORY, memory=memory)
        return Option(allocation, Case.TOO_LITTLE_FREE)

    def _offered(self, allocation: Allocation) -> list[CardProfile]:
        """Returns the card's profiles that the desktop can use now, smallest first."""
        card, own = allocation.card, self.desktop.resource.profile
        rows = [
            row
            for row in card.profiles
            if (situation := self.situations.get(row.profile))
            and card.id in situation.demands[0].card_ids
            and card.id not in situation.unreachable_card_ids
        ]
        return sorted(rows, key=lambda row: (row.vram_mib or 0, row.profile != own))

    def _fits(self, allocation: Allocation, row: CardProfile) -> bool:
        situation = on_cards(self.situations[row.profile], _cards_for(self.desktop, allocation))
        return has_room(situation, self.span, StartKind.NOW)

    def _memory(self, allocation: Allocation, row: CardProfile) -> NodeMemory | None:
        card = allocation.card
        if card.node.memory_mib is None:
            return None
        guests = sum(b.memory_mib for node_id, b in self.running if node_id == card.node_id)
        return memory_at_launch(
            total_mib=card.node.memory_mib,
            host_reserve_mib=get_site().host_reserve_mib,
            running_guests_mib=guests,
            desktop_mib=self.desktop.memory_mib,
            card_vram_mib=card.vram_mib,
            time_sliced=row.mode == "time_slicing",
        )
