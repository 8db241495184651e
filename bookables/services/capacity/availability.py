"""Reports free seats over time, for the API and for a desktop's calendar.

Both get their count from `core.availability.free_seats`. This module loads what it counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cache
from itertools import compress, pairwise

from sqlalchemy import bindparam, select

from bookables import clock
from bookables.core.admission import Situation
from bookables.core.availability import (
    free_seats,
    side_by_side,
)
from bookables.core.i18n import _, translate
from bookables.core.ledger import Demand
from bookables.core.quotas import NO_QUOTA, Quota, violations, week_of
from bookables.core.spans import MINUTE, Load, Span, floor_minute, levels
from bookables.core.text import is_plain
from bookables.db import db, fetch_rows
from bookables.errors import Invalid, raise_if_invalid
from bookables.models.desktops import Desktop
from bookables.models.hardware import Resource
from bookables.models.people import User
from bookables.models.templates import Template
from bookables.services.base import permissions
from bookables.services.capacity import desktop_fit, new_desktop, snapshot
from bookables.services.capacity.booking_totals import LaterBookings
from bookables.services.capacity.gpu_choices import NO_SUCH_PROFILE
from bookables.services.capacity.usable_cards import UsableCards
from bookables.services.hardware import catalog
from bookables.services.storage import templates

LONGEST_RANGE = timedelta(days=366)
# One account can own thousands of desktops, so only its newest are compared.
_OWN_MEMORY = (
    select(Desktop.memory_mib, Desktop.resource_id, Desktop.template_id)
    .filter_by(owner_id=bindparam("owner_id"), deleted_at=None)
    .order_by(Desktop.id.desc())
    .limit(100)
)


class Shade(StrEnum):
    """What a desktop's calendar shows for a span of time."""

    PAST = "past"
    TOO_SOON = "too_soon"
    FULL = "full"
    # No seat is free, but this person could displace a booking to get one.
    DISPLACE = "displace"
    # The person's rule has reached its max items.
    RULE_FULL = "rule_full"
    # The start would be further off than the rule's days ahead.
    TOO_FAR = "too_far"
    # The person has used up one of the rule's limits on each person.
    QUOTA = "quota"
    FREE = "free"


@dataclass(frozen=True)
class ShadedSpan:
    span: Span
    shade: Shade


def check_window(window: Span) -> None:
    """Raises `Invalid` if a requested range is empty or too long."""
    if window.end <= window.start:
        raise Invalid({"to": _("The end of the range must be after its start.")})
    if window.length > LONGEST_RANGE:
        raise Invalid(
            {"to": _("Ask for at most %(days)s days at a time.", days=LONGEST_RANGE.days)}
        )


def free_seats_of_profile(
    actor: User, profile: str, window: Span, desktop: Desktop | None = None
) -> list[Load]:
    """Returns the seats of a profile that are free to one desktop, on the nodes that it can use.

    With no desktop, the count is over all nodes, for desktops of the actor's smallest size that
    have one GPU.
    """
    check_window(window)
    resource = catalog.find_resource(profile) if is_plain(profile) else None
    person = desktop.owner if desktop else actor
    if not resource or not (
        person.is_admin or permissions.is_shared_with(resource.share_list, person)
    ):
        raise Invalid({"profile": translate(NO_SUCH_PROFILE)})
    if desktop:
        raise_if_invalid({"profile": desktop_fit.problem(desktop, resource)})
    present = _present()
    ledger, access, _unread = snapshot.load_for_desktops(
        [desktop or Desktop()], window, held_in=present
    )
    later = LaterBookings(ledger, access, window, present)
    if desktop:
        demand = access.demand_of(desktop, profile)
    else:
        card_ids = access.usable_cards(actor.id, None, profile)
        demand = Demand(profile, card_ids, memory_mib=_least_memory(actor, resource))
    return free_seats(ledger, demand, window, [later.totals(demand)])


def _present() -> Span:
    """Returns the coming minute. Its bookings are loaded one by one, since some cannot move."""
    return Span(now := clock.now(), now + MINUTE)


def _least_memory(person: User, resource: Resource) -> int:
    """Returns the memory of the person's smallest desktop that can have it, or of a new one."""

    @cache
    def allows(template_id: int | None) -> bool:
        template = db.session.get(Template, template_id) if template_id else None
        return not (template and templates.gpu_problem(template, resource))

    own = fetch_rows(_OWN_MEMORY, owner_id=person.id)
    if sizes := [mib for mib, usual, template in own if usual == resource.id or allows(template)]:
        return min(sizes)
    possible = new_desktop.smallest_possible(person, resource)
    return possible.memory_mib if possible else 0


def calendar_shading(
    desktop: Desktop, window: Span, resource: Resource | None = None
) -> list[ShadedSpan]:
    """Returns the shades of a desktop's calendar, as spans that cover the window.

    They are for its usual GPU, unless `resource` names another. Raises `Refused` if the owner
    cannot book that at all.
    """
    check_window(window)
    present = _present()
    now = present.start
    situation = snapshot.load_situation([desktop], window, resource=resource, held_in=present)
    rule = situation.rule
    opens = max(now, rule.earliest_start(now))
    stretches = [
        ShadedSpan(span.clipped(window), shade)
        for span, shade in (
            (Span(window.start, now), Shade.PAST),
            (Span(now, opens), Shade.TOO_SOON),
        )
        if span.start < span.end and span.overlaps(window)
    ]
    if opens >= window.end:
        return stretches
    rest = Span(max(opens, window.start), window.end)
    ledger, (demand,), victims = situation.ledger, situation.demands, situation.victims
    later = LaterBookings(ledger, UsableCards(ledger.cards), rest, present)
    staying, displaceable, rule_items = later.ranked(
        situation.priority, now + situation.protected, rule.id
    )
    everyone = [staying, displaceable]
    full = still_full = _when_full(free_seats(ledger, demand, rest, everyone, enough=1))
    if full and (victims or displaceable.seats):
        kept = replace(ledger, holds=[h for h in ledger.holds if h.booking_id not in victims])
        still_full = _when_full(free_seats(kept, demand, rest, [staying], enough=1))
    items = levels([*((span, 1) for span in situation.rule_spans), *rule_items], rest)
    # Where several shades apply, the first is shown. They are in the order of the refusals.
    causes = {
        Shade.TOO_FAR: _when_over(Quota(days_ahead=rule.quota.days_ahead), situation, rest),
        Shade.QUOTA: _when_over(rule.quota, situation, rest),
        Shade.RULE_FULL: [(span, 1) for span, used in items if used >= rule.max_items],
        Shade.FULL: still_full,
        Shade.DISPLACE: full,
    }
    for span, applies in side_by_side(rest, *causes.values()):
        shade = next(compress(causes, applies), Shade.FREE)
        continues = stretches and stretches[-1].shade is shade
        start = stretches.pop().span.start if continues else span.start
        stretches.append(ShadedSpan(Span(start, span.end), shade))
    return stretches


def _when_over(quota: Quota, situation: Situation, window: Span) -> list[Load]:
    """Returns a load of 1 for each stretch in which even a minute would break the quota."""
    if quota == NO_QUOTA:
        return []
    now, zone, use = situation.now, situation.site_zone, situation.owner_bookings
    days = range(window.length.days + 2)
    edges = {week_of(window.start + timedelta(days=day), zone).start for day in days}
    edges.update(edge for span, _gpus in use for edge in (span.start, span.end))
    if latest := quota.latest_start(now, zone):
        edges.add(floor_minute(latest) + MINUTE)
    inside = sorted({window.start, *filter(window.contains, edges), window.end})

    def is_over(start: datetime) -> bool:
        # A start at this very moment is not upcoming, unlike any other in the first stretch.
        minute = Span(max(start, now + timedelta.resolution), start + MINUTE)
        asked = (minute, situation.demands[0].seats)
        return any(violations(situation.rule.name, quota, use, asked, now, zone, zone))

    return [(Span(start, end), 1) for start, end in pairwise(inside) if is_over(start)]


def _when_full(steps: Sequence[Load]) -> list[Load]:
    """Returns a load of 1 for each step that has no free seat."""
    return [(span, 1) for span, free in steps if not free]
