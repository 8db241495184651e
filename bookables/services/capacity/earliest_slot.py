"""Finds the earliest time at which each profile is free for a given length. It takes no lock."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice

from sqlalchemy import select

from bookables import clock
from bookables.core import nvlink
from bookables.core.admission import Situation, StartKind, broken_limit, would_accept
from bookables.core.availability import free_seats
from bookables.core.i18n import _, join_with_and, ngettext
from bookables.core.placement import NEIGHBOURHOOD, fits_without_solver
from bookables.core.quotas import week_of
from bookables.core.spans import MINUTE, Span
from bookables.core.suggestions import first_start_to_offer, round_up
from bookables.core.text import number_problem
from bookables.core.wallclock import LATEST, format_minutes
from bookables.db import fetch_all
from bookables.errors import Refused, raise_if_invalid
from bookables.models.desktops import Desktop, Power
from bookables.models.hardware import Resource
from bookables.models.people import User
from bookables.services.capacity import new_desktop, snapshot
from bookables.services.capacity.gpu_choices import GpuChoices
from bookables.services.capacity.seat_request import Request
from bookables.services.hardware import catalog
from bookables.services.hardware.catalog import Offer
from bookables.services.storage import storage_pools, templates

# The search tries each horizon in order. Most searches end in the first, which is cheapest to load.
HORIZONS = (timedelta(days=2), timedelta(days=14), timedelta(days=90))
LONGEST_MINUTES = 90 * 24 * 60
# One account can own thousands of desktops, and each is a search of its own. So for a profile that
# is the usual GPU of none, the newest few are looked at, and fewer still are searched for.
OTHERS_LOOKED_AT, OTHERS_SEARCHED = 20, 3


@dataclass(frozen=True)
class Slot:
    """The earliest span for one profile, or the reason why there is none."""

    offer: Offer
    # This is None if no desktop of the person can have this profile, so the slot is for a new one.
    desktop: Desktop | None
    span: Span | None = None
    # Whether the slot is taken with Start now, instead of being booked ahead.
    now: bool = False
    why_not: str | None = None

    @property
    def is_usual_gpu(self) -> bool:
        return self.desktop is not None and self.desktop.resource is self.offer.resource

    @property
    def rank(self) -> tuple[datetime, bool, bool, int]:
        start = self.span.start if self.span else LATEST
        return start, self.desktop is None, not self.is_usual_gpu, self.offer.vram_mib or 0


def search(
    actor: User, minutes: int, min_vram_gib: int = 0, desktop: Desktop | None = None
) -> list[Slot]:
    """Returns a slot for each profile with enough VRAM, soonest first. No slot displaces anyone.

    Every slot is for `desktop`, if that is given, and otherwise for any of the actor's desktops.
    """
    raise_if_invalid(
        {
            "minutes": number_problem(minutes, 1, LONGEST_MINUTES),
            "min_vram_gib": number_problem(min_vram_gib, 0, 1024),
        }
    )
    person, now, choices = desktop.owner if desktop else actor, clock.now(), GpuChoices()
    query = select(Desktop).filter_by(owner_id=person.id, deleted_at=None).order_by(Desktop.id)
    owned = [desktop] if desktop else fetch_all(query.where(Desktop.power != Power.MISSING))

    def slot_for(offer: Offer) -> Slot:
        if able := _desktops_to_search(owned, offer.resource, choices):
            found = (_earliest(person, offer, each, minutes, now) for each in able)
            return min(found, key=lambda slot: slot.rank)
        if desktop:
            return Slot(offer, desktop, why_not=choices.why_not(desktop, offer.resource))
        return _earliest(person, offer, None, minutes, now)

    offers = (o for o in catalog.offers_for(person) if templates.has_vram(o.vram_mib, min_vram_gib))
    return sorted(map(slot_for, offers), key=lambda slot: slot.rank)


def _desktops_to_search(
    owned: Sequence[Desktop], resource: Resource, choices: GpuChoices
) -> list[Desktop]:
    """Returns the desktops whose usual GPU this is, or else the newest others that can have it."""
    if usual := [desktop for desktop in owned if desktop.resource is resource]:
        return usual
    newest = islice(reversed(owned), OTHERS_LOOKED_AT)
    able = (desktop for desktop in newest if not choices.why_not(desktop, resource))
    return list(islice(able, OTHERS_SEARCHED))


def local_storage_note(request: Request) -> str:
    """Returns a sentence for a refusal that only local storage caused, and otherwise "".

    That is the case if the request would fit were its desktops' disks accessible from every node.
    """
    local = [d for d in request.desktops if not (d.pool and d.pool.shared)]
    disks = storage_pools.DiskAccess()
    if not local or disks.node_ids(local[0].node_id, local[0].pool_id) == disks.node_ids(
        None, None
    ):
        return ""
    resource = request.resource
    free = [_on_any_node(d, resource) if d in local else d for d in request.desktops]
    window = request.span.widened(NEIGHBOURHOOD)
    situation = snapshot.load_situation(free, window, request.changing, request.organiser, resource)
    if not fits_without_solver(situation.ledger, situation.demands, request.span):
        return ""
    node_names = join_with_and(sorted({desktop.node.name for desktop in local}))
    note = ngettext(
        "Other nodes have room, but this desktop's disk is on the local storage of %(nodes)s.",
        "Other nodes have room, but these desktops' disks are on the local storage of %(nodes)s.",
        len(request.desktops),
        nodes=node_names,
    )
    return f"{note} "


def _on_any_node(like: Desktop, resource: Resource) -> Desktop:
    """Returns a copy of a desktop whose disk could be on any node. The copy is never saved."""
    kept = ("id", "owner", "owner_id", "purpose", "gpu_count", "memory_mib")
    return Desktop(resource=resource, **{key: getattr(like, key) for key in kept})


def _earliest(
    actor: User, offer: Offer, desktop: Desktop | None, minutes: int, now: datetime
) -> Slot:
    asker = desktop or new_desktop.smallest_possible(actor, offer.resource)
    if asker is None:
        return Slot(
            offer, None, why_not=_("No template that is shared with you runs with this GPU.")
        )
    try:
        rule, length = snapshot.rule_of(asker, resource=offer.resource), minutes * MINUTE
    except Refused as refused:
        return Slot(offer, desktop, why_not=str(refused))
    if minutes > rule.max_time:
        return Slot(
            offer,
            desktop,
            why_not=_("Your max time here is %(length)s.", length=format_minutes(rule.max_time)),
        )
    opens = first_start_to_offer(rule, now)
    for horizon in HORIZONS:
        window = Span(now, opens + horizon + length)
        around = window.widened(NEIGHBOURHOOD)
        situation = snapshot.load_situation([asker], around, resource=offer.resource)
        if never := nvlink.problem(situation.ledger.cards, situation.demands[0]):
            return Slot(offer, desktop, why_not=never)
        steps = free_seats(situation.ledger, situation.demands[0], window, enough=1)
        full = [span for span, free in steps if not free]
        if _works(situation, full, span := Span(now, now + length), StartKind.NOW):
            return Slot(offer, desktop, span, now=True)
        for start in _candidate_starts(situation, full, Span(opens, opens + horizon)):
            if _works(situation, full, span := Span(start, start + length), StartKind.CHOSEN):
                return Slot(offer, desktop, span)
    refusal = broken_limit(situation, Span(opens, opens + length), StartKind.CHOSEN)
    why = (
        refusal.detail
        if refusal
        else _("Nothing that long is free within %(days)s days.", days=HORIZONS[-1].days)
    )
    return Slot(offer, desktop, why_not=why)


def _candidate_starts(situation: Situation, full: list[Span], within: Span) -> list[datetime]:
    """Returns the starts that are worth trying, in order.

    The earliest start is either the first that may be offered, or the first round time after a
    booking, a plan or a quota's week ends, or a pinned plan begins.
    """
    ledger, days = situation.ledger, range(within.length.days + 1)
    weeks = {week_of(within.start + timedelta(days=day), situation.site_zone) for day in days}
    own = (span for span, _gpus in situation.owner_bookings)
    ends = {s.end for s in (*full, *situation.desktop_spans, *situation.rule_spans, *own, *weeks)}
    ends |= {hold.span.end for hold in ledger.holds}
    ends |= {pin.span.start for card in ledger.cards for pin in card.pins if pin.profile}
    ends |= {pin.span.end for card in ledger.cards for pin in card.pins}
    return sorted({within.start, *(round_up(end) for end in ends if within.contains(end))})


def _works(situation: Situation, full: list[Span], span: Span, start: StartKind) -> bool:
    return not any(span.overlaps(other) for other in full) and would_accept(situation, span, start)
