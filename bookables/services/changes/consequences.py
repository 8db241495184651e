"""Carries out what follows from a change to the site, so that confirmed bookings can start."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import select

from bookables import clock
from bookables.core.lifecycle import HOLDING, BookingState
from bookables.core.messages import Message
from bookables.core.spans import Span
from bookables.db import db, fetch_all
from bookables.models.bookings import Booking
from bookables.models.courses import Meeting
from bookables.models.people import User
from bookables.models.plans import Plan
from bookables.services.base import events
from bookables.services.bookings import access, check_ins, transitions
from bookables.services.changes import site_state
from bookables.services.changes.site_state import SiteState
from bookables.services.classes import class_changes
from bookables.services.hardware import card_modes
from bookables.services.series import series_changes, series_lookup


@dataclass(frozen=True)
class RemovedPlan:
    """A pinned plan that is removed because its card no longer offers its profile."""

    plan_id: int
    node: str
    card: str
    profile: str
    span: Span


def remove_former_teachers(actor: User | None, before: SiteState, after: SiteState) -> None:
    """Hands over or cancels the classes of those who may no longer teach."""
    for user_id in sorted(before.teacher_ids - after.teacher_ids):
        class_changes.remove_teacher(actor, db.session.get_one(User, user_id))


def cancel_bookings(actor: User | None, bookings: Sequence[Booking]) -> None:
    """Cancels the bookings that have not begun, because their owners have lost access.

    The dates of a series or class are cancelled together, so that each person gets one notice.
    """
    lost = {booking for booking in bookings if booking.state is not BookingState.ACTIVE}
    dates: dict[int, list[Meeting]] = defaultdict(list)
    meetings = {booking.meeting for booking in lost if booking.meeting}
    for meeting in sorted(meetings, key=lambda meeting: (meeting.starts_at, meeting.id)):
        if lost.issuperset(seats := series_lookup.bookings_of(meeting)):
            lost.difference_update(seats)
            dates[meeting.series_id].append(meeting)
    for booking in sorted(lost, key=lambda booking: (booking.starts_at, booking.id)):
        transitions.end(actor, booking, access.why_lost(booking))
    for together in dates.values():
        reason = access.why_lost(series_lookup.bookings_of(together[0])[0])
        series_changes.release(actor, together, reason)


def remove_unusable_plans(actor: User | None, card_ids: Collection[int]) -> list[RemovedPlan]:
    """Removes the plans that pin these cards to a profile which they no longer offer.

    Such a plan would only block its card. A plan that has begun ends now, and so stays in history.
    """
    now, removed = clock.now(), []
    pinned = select(Plan).where(Plan.card_id.in_(card_ids), Plan.profile.is_not(None))
    for plan in fetch_all(pinned.where(Plan.ends_at > now).order_by(Plan.starts_at, Plan.id)):
        card, profile = plan.card, plan.profile or ""
        if profile in card_modes.offered_profiles(card):
            continue
        removed.append(RemovedPlan(plan.id, card.node.name, card.label, profile, plan.span))
        if plan.starts_at < now:
            plan.ends_at = now
        else:
            db.session.delete(plan)
    for node, label, profile in dict.fromkeys((p.node, p.card, p.profile) for p in removed):
        events.log(
            actor,
            Message("planning_event.removed_unusable", profile=profile, card=label, node=node),
        )
    return removed


def apply_stricter_timeouts(before: SiteState, after: SiteState) -> set[int]:
    """Applies the no-show and idle timeouts that have become stricter to existing bookings.

    A session whose no-show timeout has already passed ends now. Returns the ids of the other
    bookings that a stricter timeout could end, whose owners are told once for each rule.
    """
    old_rules, affected = {rule.id: rule for rule in before.rules.rules}, set[int]()
    for rule in after.rules.rules:
        old = old_rules.get(rule.id, rule)
        no_show = _if_stricter(old.no_show_minutes, rule.no_show_minutes)
        idle = _if_stricter(old.idle_minutes, rule.idle_minutes)
        if not (no_show or idle):
            continue
        held = select(Booking).where(Booking.rule_id == rule.id, Booking.state.in_(HOLDING))
        for booking in fetch_all(held.where(Booking.starts_at <= clock.now()).order_by(Booking.id)):
            check_ins.release_if_overdue(booking.id)
        bookings = [
            booking
            for booking in fetch_all(held)
            if booking.is_open
            and (
                (no_show and check_ins.deadline(booking)) or (idle and idle < booking.span.minutes)
            )
        ]
        affected.update(booking.id for booking in bookings)
        for owner_id in sorted({booking.owner_id for booking in bookings}):
            if no_show:
                notice = Message("booking.no_show_timeout", rule=rule.name, count=no_show)
                events.notify(owner_id, "changed", notice)
            if idle:
                notice = Message("booking.idle_timeout", rule=rule.name, count=idle)
                events.notify(owner_id, "changed", notice)
    return affected


def _if_stricter(old: int | None, new: int | None) -> int | None:
    """Returns the new timeout if it is shorter than the old one. None stands for no timeout."""
    return new if new and (old is None or new < old) else None


def left_to_finish(before: SiteState, after: SiteState) -> set[int]:
    """Returns the ids of the bookings that may run to their end if they have begun.

    They have lost their resource or their card, or a change of their card is waiting for them.
    """
    waiting = {key for key, _ in after.queued_changes.items() - before.queued_changes.items()}
    found = {hold.booking_id for hold in after.ledger.holds if waiting.intersection(hold.card_ids)}
    found.update(site_state.lost_cards(before, after))
    return found | (after.without_access - before.without_access)
