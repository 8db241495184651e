"""Reads everything on which bookings depend, so that it can be compared across a change."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import select

from bookables.core.ledger import ALWAYS, CardOffer, Ledger
from bookables.core.lifecycle import HOLDING, QUEUED, BookingState
from bookables.core.spans import Span
from bookables.db import cached_time, db, fetch_all, fetch_rows
from bookables.models.bookings import Booking, Seat
from bookables.models.courses import Course
from bookables.models.hardware import Card, Node
from bookables.services.bookings import access
from bookables.services.capacity import snapshot
from bookables.services.hardware import card_state
from bookables.services.people import teaching
from bookables.services.priorities.effective_rules import RuleSet


class BookingStatus(NamedTuple):
    """The parts of an unfinished booking that a change to the site can alter."""

    state: BookingState
    is_ending: bool
    organiser_id: int | None
    span: Span
    card_ids: tuple[int, ...]


@dataclass(frozen=True)
class SiteState:
    """What the site offers at one point of a transaction, and to whom, as plain values."""

    ledger: Ledger
    rules: RuleSet
    # The ids of the teachers and co-teachers of current classes who are allowed to teach.
    teacher_ids: frozenset[int]
    # The ids of the bookings whose owners have no access to their resource.
    without_access: frozenset[int]
    # For each card whose change of mode or pool is queued, the new mode and the new pool's id.
    queued_changes: Mapping[int, tuple[str | None, int | None]]

    @classmethod
    def read(cls, now: datetime) -> "SiteState":
        courses = fetch_all(select(Course).filter_by(ended_at=None))
        teachers = {user for course in courses for user in course.teachers}
        queued = (db.session.get_one(Card, card_id) for card_id in card_state.queued_changes())
        return cls(
            ledger=snapshot.load_ledger(fetch_all(select(Node)), Span(now, ALWAYS.end)),
            rules=RuleSet.read(),
            teacher_ids=frozenset(user.id for user in teachers if teaching.may_teach(user)),
            without_access=frozenset(booking.id for booking in access.bookings_without_access()),
            queued_changes={card.id: (card.chosen_mode, card.pool_id) for card in queued},
        )


def read_bookings(now: datetime) -> dict[int, BookingStatus]:
    """Returns the status of each running, confirmed or queued booking, by its id."""
    query = (
        select(Booking.id, Booking.state, Booking.end_reason.is_not(None), Booking.organiser_id)
        .add_columns(cached_time(Booking.starts_at), cached_time(Booking.ends_at), Seat.card_id)
        .outerjoin(Seat)
        .where(Booking.state.in_((*HOLDING, *QUEUED)), Booking.ends_at > now)
    )
    found: dict[int, BookingStatus] = {}
    for key, state, is_ending, organiser_id, start, end, card_id in fetch_rows(query):
        cards = tuple(sorted((*found[key].card_ids, card_id))) if key in found else (card_id,)
        found[key] = BookingStatus(state, is_ending, organiser_id, Span(start, end), cards)
    return found


def cards_to_check(before: SiteState, after: SiteState) -> set[int]:
    """Returns the ids of the cards on which a booking may have stopped fitting.

    A card that is missing or has an obstacle is left out, because its bookings wait for it to come
    back. That does not apply to a card that an admin has removed or marked faulty.
    """
    old, new = before.ledger, after.ledger
    offers = {card.id: card for card in new.cards}
    capped = {profile for profile, cap in new.caps.items() if cap != old.caps.get(profile)}
    found = {card.id for card in old.cards if _terms(card) != _terms(offers.get(card.id))}
    for card in new.cards:
        less_memory = new.memory.get(card.node_id, 0) < old.memory.get(card.node_id, 0)
        longer_gap = new.changeover > old.changeover and len(card.kinds) > 1
        if less_memory or longer_gap or capped & card.seats.keys():
            found.add(card.id)
    for card_ids in lost_cards(before, after).values():
        found |= card_ids
    return found - set(fetch_all(select(Card.id).where(~Card.usable, ~Card.removed, ~Card.faulty)))


def lost_cards(before: SiteState, after: SiteState) -> dict[int, set[int]]:
    """Returns, by booking id, the booking's own cards that its desktop can no longer use."""
    usable_before = {hold.booking_id: hold.usable for hold in before.ledger.holds}
    return {
        hold.booking_id: lost
        for hold in after.ledger.holds
        if (closed := set(hold.card_ids) - hold.usable)
        and (lost := closed & usable_before.get(hold.booking_id, frozenset()))
    }


def _terms(offer: CardOffer | None) -> object:
    """Returns what a card offers, apart from its pinned plans, whose changes name their cards."""
    return offer and (offer.seats, offer.shapes, offer.planned_only)
