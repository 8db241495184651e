"""Plans, which pin a profile to a card for a time, or block a card for maintenance."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, tzinfo
from itertools import islice, pairwise

from sqlalchemy import select

from bookables import clock
from bookables.core import max_lengths
from bookables.core.i18n import _
from bookables.core.messages import Message
from bookables.core.recurrence import each_week
from bookables.core.spans import Span
from bookables.core.text import text_problem
from bookables.core.wallclock import ImpossibleTime, format_span
from bookables.db import db, fetch_all
from bookables.errors import Invalid, NotFound, raise_if_invalid
from bookables.models.hardware import Card
from bookables.models.people import User
from bookables.models.plans import Plan
from bookables.services.base import events, permissions, wording
from bookables.services.base.site import zone_of
from bookables.services.changes.site_changes import site_change
from bookables.services.hardware import card_modes, catalog
from bookables.services.resources import resources

MOST_WEEKS = 106
CAUSE = Message("cause.plan_changed")


@dataclass(frozen=True)
class PlanDraft:
    card_ids: Sequence[int]
    # A profile of None blocks the cards for maintenance.
    profile: str | None
    span: Span
    note: str = ""
    # If this is set, the plan repeats weekly until that day, at the same time in the actor's zone.
    weekly_until: date | None = None


def get_plan(actor: User, plan_id: int) -> Plan:
    permissions.require_admin(actor)
    if plan := db.session.get(Plan, plan_id):
        return plan
    raise NotFound(_("There is no such plan."))


def create(actor: User, draft: PlanDraft) -> list[int]:
    """Creates a plan for each card and week of the draft, and returns their ids."""
    with site_change(actor, CAUSE) as change:
        cards = [catalog.get_card(actor, card_id) for card_id in dict.fromkeys(draft.card_ids)]
        zone, batch = zone_of(actor), secrets.token_hex(16)
        _check(draft, cards)
        spans = _weekly(draft.span, draft.weekly_until, zone)
        made = []
        for card in cards:
            _require_free(card, spans, draft.profile, zone)
            made += [Plan(card=card, batch=batch, **_columns(draft, span)) for span in spans]
            db.session.add_all(made[-len(spans) :])
            key = "planning_event.created_weekly" if spans[1:] else "planning_event.created"
            events.log(actor, Message(key, plan=_describe(made[-len(spans)]), count=len(spans) - 1))
        change.check_cards(draft.card_ids)
        db.session.flush()
        return [plan.id for plan in made]


def change(actor: User, plan_id: int, draft: PlanDraft) -> None:
    with site_change(actor, CAUSE) as change:
        plan, zone = get_plan(actor, plan_id), zone_of(actor)
        if len(draft.card_ids) != 1:
            raise Invalid({"cards": _("A plan is on one card.")})
        card, old_card_id = catalog.get_card(actor, draft.card_ids[0]), plan.card_id
        _check(draft, [card])
        _require_free(card, [draft.span], draft.profile, zone, plan)
        before = _describe(plan)
        events.assign(plan, {"card": card} | _columns(draft, draft.span))
        events.log(
            actor, Message("planning_event.changed"), changes={"plan": [before, _describe(plan)]}
        )
        change.check_cards([old_card_id, card.id])


def delete(actor: User, plan_id: int, *, following: bool = False) -> None:
    """Deletes a plan. With `following`, it also deletes the plans that `later_in_batch` returns."""
    with site_change(actor, CAUSE) as change:
        plan = get_plan(actor, plan_id)
        to_delete = [plan, *(later_in_batch(plan) if following else ())]
        key = "planning_event.deleted_several" if to_delete[1:] else "planning_event.deleted"
        events.log(actor, Message(key, plan=_describe(plan), more=len(to_delete) - 1))
        change.check_cards(row.card_id for row in to_delete)
        for row in to_delete:
            db.session.delete(row)


def later_in_batch(plan: Plan) -> Sequence[Plan]:
    """Returns the other plans that were created together with this one and start no earlier."""
    later = select(Plan).where(Plan.batch == plan.batch, Plan.starts_at >= plan.starts_at)
    return fetch_all(later.where(Plan.id != plan.id))


def set_planned_only(actor: User, card_id: int, planned_only: bool) -> None:
    with site_change(actor, CAUSE) as change:
        card = catalog.get_card(actor, card_id)
        if changes := events.assign(card, {"planned_only": planned_only}):
            events.log(
                actor,
                Message("hardware_event.card_changed", card=card.label, node=card.node.name),
                changes=changes,
            )
            change.check_cards([card_id])


def _columns(draft: PlanDraft, span: Span) -> dict[str, object]:
    times = {"starts_at": span.start, "ends_at": span.end}
    return {"profile": draft.profile, "note": draft.note, **times}


def _describe(plan: Plan) -> Message:
    key = "planning_event.plan" if plan.profile else "planning_event.maintenance"
    card = plan.card
    return Message(key, profile=plan.profile, card=card.label, node=card.node.name, span=plan.span)


def _check(draft: PlanDraft, cards: Collection[Card]) -> None:
    problems = {"note": text_problem(draft.note, max_lengths.NOTE, required=False)}
    if not cards:
        problems["cards"] = _("Choose a card.")
    if draft.span.end <= max(draft.span.start, clock.now()):
        problems["end"] = _("The end must be after the start, and in the future.")
    for card in cards:
        names = {"profile": draft.profile, "card": resources.card_and_node_name(card)}
        if draft.profile and not any(
            p.enabled and p.profile == draft.profile for p in card.profiles
        ):
            problems["profile"] = _("%(profile)s is not enabled on %(card)s.", **names)
        elif draft.profile and draft.profile not in card_modes.offered_profiles(card):
            problems["profile"] = _("The mode of %(card)s does not allow %(profile)s.", **names)
    raise_if_invalid(problems)


def _weekly(first: Span, until: date | None, zone: tzinfo) -> list[Span]:
    if until is None:
        return [first]
    try:
        spans = list(islice(each_week(first, until, zone), MOST_WEEKS + 1))
    except ImpossibleTime as error:
        raise Invalid({"weekly_until": str(error)}) from None
    if not 1 <= len(spans) <= MOST_WEEKS:
        problem = _(
            "Choose a day from the first one to %(weeks)s weeks later.", weeks=MOST_WEEKS - 1
        )
        raise Invalid({"weekly_until": problem})
    return spans


def _require_free(
    card: Card,
    spans: Sequence[Span],
    profile: str | None,
    zone: tzinfo,
    changing: Plan | None = None,
) -> None:
    """Raises `Invalid` if a span overlaps another plan, or a session of another profile."""
    if any(one.overlaps(following) for one, following in pairwise(spans)):
        raise Invalid({"start": _("This overlaps another plan: its own repeat a week later.")})
    around = select(Plan).where(
        Plan.card_id == card.id, Plan.ends_at > spans[0].start, Plan.starts_at < spans[-1].end
    )
    for other in fetch_all(around.order_by(Plan.starts_at)):
        if other is not changing and any(map(other.span.overlaps, spans)):
            plan = wording.word(_describe(other), zone)
            raise Invalid({"start": _("This overlaps another plan: %(plan)s.", plan=plan)})
    for booking in resources.sessions_on([card.id]):
        if any(map(booking.span.overlaps, spans)) and booking.resource.profile != profile:
            problem = _(
                "%(desktop)s is running on %(card)s, %(span)s. "
                "Start later, or end that booking first.",
                desktop=booking.desktop.name,
                card=resources.card_and_node_name(card),
                span=format_span(booking.span, zone, clock.now()),
            )
            raise Invalid({"start": problem})
