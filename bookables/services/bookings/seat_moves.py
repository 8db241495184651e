"""Moves bookings to other seats, and displaces those that a new arrangement leaves without any."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from sqlalchemy import select
from sqlalchemy.orm import selectinload

from bookables import clock
from bookables.core.ledger import Spots
from bookables.core.lifecycle import (
    PREPARATION_LEAD,
    BookingState,
)
from bookables.core.messages import Message
from bookables.core.placement import NEIGHBOURHOOD, Arrangement, arrange
from bookables.core.spans import Span
from bookables.db import after_commit, db, require_writing
from bookables.models.bookings import Booking
from bookables.models.hardware import Card
from bookables.models.tasks import Task
from bookables.services.base import events, task_schedule
from bookables.services.bookings import transitions
from bookables.services.capacity import alternatives, floating_bookings, snapshot
from bookables.services.storage import storage_pools

_MOVED_WITH = (Booking.seats, Booking.devices, Booking.desktop)


def move(booking: Booking, spots: Spots) -> None:
    """Gives a booking other seats for the same time, and schedules its tasks again."""
    require_writing()
    old_card_ids = booking.card_ids
    transitions.set_seats(booking, spots)
    task_schedule.schedule_device_removal(booking, booking.kept_devices)
    task_schedule.schedule_start(booking)
    task_schedule.schedule_end(booking)
    if booking.card_ids != old_card_ids:
        events.log(None, _reseated(booking, booking.seats[0].card), booking)


def _reseated(booking: Booking, card: Card) -> Message:
    return events.booking_message(
        "booking_event.reseated", booking, card=card.label, node=card.node.name
    )


def move_and_displace(
    arrangement: Arrangement, cause: Message | None
) -> tuple[list[Booking], list[Booking]]:
    """Moves and displaces the bookings that the arrangement names, and returns both lists.

    `cause` is a sentence that tells the displaced bookings' owners why.
    """
    require_writing()
    moved, displaced = _bookings(arrangement.moves), _bookings(arrangement.displaced)
    for booking in moved:
        if span := arrangement.times.get(booking.id):
            _move_in_time(booking, span)
    far_ahead = [
        booking
        for booking in moved
        if booking.id not in arrangement.times
        and _is_far_ahead(booking, arrangement.moves[booking.id])
    ]
    _move_in_bulk(far_ahead, arrangement.moves)
    for booking in (booking for booking in moved if booking not in far_ahead):
        move(booking, arrangement.moves[booking.id])
    for booking in displaced:
        transitions.withdraw(None, booking, BookingState.DISPLACED, cause)
        _notify_displaced(booking, cause)
    _notify_teachers(displaced, cause)
    return moved, displaced


def _move_in_time(booking: Booking, span: Span) -> None:
    """Gives a floating booking another span. Its owner is told only once its time is fixed."""
    old = booking.span
    booking.starts_at, booking.ends_at = span.start, span.end
    event = events.booking_message("booking_event.floated", booking)
    events.log(None, event, booking, {"time": [old, span]})


def _notify_displaced(booking: Booking, cause: Message | None) -> None:
    """Tells the owner. A student is offered no other times, because the teachers set a class's."""
    if booking.course:
        notice = events.booking_message(
            "class.seat_displaced", booking, course=booking.course.name, cause=cause
        )
    else:
        notice = events.booking_message("booking.displaced", booking, cause=cause, offer=None)
        after_commit(partial(alternatives.add_to_notice, booking.id))
    events.notify(booking.owner_id, "displaced", notice, booking)


def _notify_teachers(displaced: Collection[Booking], cause: Message | None) -> None:
    """Sends each teacher one notice for a class, however many of its seats were displaced."""
    for course in {booking.course for booking in displaced if booking.course}:
        lost = sorted(booking.span for booking in displaced if booking.course is course)
        notice = Message(
            "class.seats_displaced", course=course.name, count=len(lost), span=lost[0], cause=cause
        )
        for teacher in (user for user in course.teachers if user.active):
            events.notify(teacher.id, "displaced", notice, path=events.class_path(course.id))


def _is_far_ahead(booking: Booking, spots: Spots) -> bool:
    """Says whether it has one seat and starts so late that none of its tasks can have begun."""
    untouched = not booking.devices and len(booking.seats) == len(spots) == 1
    return untouched and booking.starts_at > clock.now() + 2 * PREPARATION_LEAD


def _move_in_bulk(bookings: Sequence[Booking], moves: Mapping[int, Spots]) -> None:
    """Does what `move` does in a few queries, because one plan can move a hundred bookings."""
    if not bookings:
        return
    steps = task_schedule.pending_tasks(Task.booking_id.in_([booking.id for booking in bookings]))
    card_ids = {moves[booking.id][0].card_id for booking in bookings}
    query = select(Card).where(Card.id.in_(card_ids)).options(selectinload(Card.node))
    cards = {card.id: card for card in db.session.scalars(query)}
    for booking in bookings:
        (seat,), (spot,) = booking.seats, moves[booking.id]
        if (card := cards[spot.card_id]).id != seat.card_id:
            events.log(None, _reseated(booking, card), booking)
        seat.card, seat.slot = card, spot.slot
    for step in steps:
        assert step.booking_id is not None
        card = cards[moves[step.booking_id][0].card_id]
        step.card_id = step.card_id and card.id
        step.node_id = step.node_id and card.node_id
        step.revision += 1
    db.session.flush()


def _bookings(ids: Collection[int]) -> list[Booking]:
    if not ids:
        return []
    query = select(Booking).where(Booking.id.in_(ids)).order_by(Booking.id)
    return list(db.session.scalars(query.options(*map(selectinload, _MOVED_WITH))))


def relocate(booking: Booking, avoiding: Collection[int]) -> bool:
    """Moves a booking whose desktop is off away from these cards. Returns whether it could."""
    require_writing()
    now = clock.now()
    span = Span(max(now, booking.starts_at), booking.ends_at)
    if span.end <= span.start:
        return False
    nodes = storage_pools.nodes_with_disk_access(booking.desktop)
    ledger = snapshot.load_ledger(nodes, span.widened(NEIGHBOURHOOD), without=booking)
    demand = snapshot.demand_of(booking.desktop, booking.resource.profile, ledger)
    usable = demand.card_ids - set(avoiding) - snapshot.unreachable_cards(nodes, ledger)
    # The cards to avoid have just failed, so no other booking is moved onto them either.
    holds = [
        hold._replace(usable=hold.usable - (set(avoiding) - set(hold.card_ids)))
        for hold in ledger.holds
    ]
    demand = replace(demand, card_ids=usable, seats=len(booking.seats))
    arrangement = arrange(replace(ledger, holds=holds), [demand], span)
    if arrangement is None:
        if floated := floating_bookings.plan_relocation(booking, demand, avoiding):
            move_and_displace(floated, None)
        return floated is not None
    move_and_displace(arrangement, None)
    move(booking, arrangement.placements[0])
    return True
