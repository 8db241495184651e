"""A request for seats, and the situation in which it is decided."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import bindparam, select

from bookables.core.admission import Situation, StartKind
from bookables.core.floating_limits import without
from bookables.core.lifecycle import HOLDING, BookingState
from bookables.core.spans import Span
from bookables.db import fetch_all
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop
from bookables.models.hardware import Resource
from bookables.models.people import User
from bookables.services.capacity import snapshot

_ADJOINING = (
    select(Booking)
    .where(Booking.desktop_id.in_(bindparam("desktop_ids")), Booking.ends_at >= bindparam("start"))
    .where((Booking.ends_at == bindparam("start")) | (Booking.starts_at == bindparam("end")))
    .where(Booking.state.in_(HOLDING))
    .order_by(Booking.starts_at)
)


@dataclass(frozen=True)
class LaunchChoice:
    """The cards and resource that a person picked in the launch dialog."""

    card_ids: frozenset[int]
    resource: Resource


@dataclass(frozen=True)
class Request:
    """Asks for seats for one desktop, or for all of a class's desktops at once."""

    desktops: Sequence[Desktop]
    span: Span
    start: StartKind
    # The booking that is to get the seats, if it exists already.
    changing: Booking | None = None
    # For a class, this is the teacher whose rule applies.
    organiser: User | None = None
    choice: LaunchChoice | None = None
    # When a date of a series changes, this takes the place of `changing`, with a booking for each
    # desktop.
    together: Sequence[Booking] = ()
    # The GPU that a new booking asks for. None means the desktop's usual one.
    gpu: Resource | None = None
    # If this is set, the request floats: it may lie later than `span`, as long as it ends by then.
    finish_by: datetime | None = None

    @property
    def window(self) -> Span:
        """All the time in which the request may lie."""
        return Span(self.span.start, self.finish_by or self.span.end)

    @property
    def resource(self) -> Resource:
        """The resource that is asked for. A booking that exists already keeps its own."""
        if decided := self.choice or next(iter(self.bookings), None):
            return decided.resource
        return self.gpu or self.desktops[0].resource

    @property
    def bookings(self) -> Sequence[Booking]:
        """The existing bookings that the request is for."""
        return [self.changing] if self.changing else self.together

    @property
    def gives_time_back(self) -> bool:
        """Whether it asks only for part of the time that its bookings already have.

        That is always allowed, even under a rule that has since become stricter. The bookings keep
        their seats and their rule.
        """
        if self.finish_by or (self.changing and self.changing.state not in HOLDING):
            return False
        return bool(self.bookings) and all(b.span.covers(self.span) for b in self.bookings)

    def situation(self, window: Span) -> Situation:
        """Reads all that decides this request, with the bookings that lie in the window."""
        changing = self.changing
        situation = snapshot.load_situation(
            self.desktops, window, changing, self.organiser, self.resource
        )
        if self.together:
            return self._with_present_seats(without_bookings(situation, self.together))
        if self.choice:
            return on_cards(situation, self.choice.card_ids)
        if changing and changing.state is BookingState.ACTIVE:
            spots = changing.spots
            demand = replace(
                situation.demands[0], preferred=spots, seats=len(spots), only_preferred=True
            )
            return replace(situation, demands=(demand,))
        # A desktop keeps running across back-to-back bookings only on the same seats. So it prefers
        # those of the booking before, then those of the booking after, and then its present ones.
        # A booking of another GPU has no seats that this one could continue on.
        related = [changing] if changing else []
        adjoining = adjoining_bookings([desktop.id for desktop in self.desktops], self.span)
        related += [booking for booking in adjoining if booking.resource_id == self.resource.id]
        related.sort(key=lambda booking: booking.ends_at == self.span.start)
        preferred = {booking.desktop_id: booking.spots for booking in related}
        demands = tuple(
            replace(demand, preferred=preferred.get(desktop.id, ()))
            for desktop, demand in zip(self.desktops, situation.demands, strict=True)
        )
        return replace(situation, demands=demands)

    def _with_present_seats(self, situation: Situation) -> Situation:
        demands = tuple(
            replace(
                demand, preferred=booking.spots, only_preferred=booking.state is BookingState.ACTIVE
            )
            for demand, booking in zip(situation.demands, self.together, strict=True)
        )
        return replace(situation, demands=demands, priority=min(b.priority for b in self.together))


def on_cards(situation: Situation, card_ids: frozenset[int]) -> Situation:
    """Returns the situation of a request that will take only these cards."""
    demands = (replace(each, card_ids=each.card_ids & card_ids) for each in situation.demands)
    return replace(situation, demands=tuple(demands))


def adjoining_bookings(desktop_ids: Sequence[int], span: Span) -> Sequence[Booking]:
    """Returns these desktops' bookings that end as the span starts, or start as it ends."""
    return fetch_all(_ADJOINING, desktop_ids=desktop_ids, start=span.start, end=span.end)


def without_bookings(situation: Situation, bookings: Sequence[Booking]) -> Situation:
    """Returns the situation as if these bookings of the request's desktops held no seats."""
    if not (held := [booking for booking in bookings if booking.state in HOLDING]):
        return situation
    ids, ledger = {booking.id for booking in held}, situation.ledger
    same_rule = [booking.span for booking in held if booking.rule_id == situation.rule.id]
    return replace(
        situation,
        ledger=replace(ledger, holds=[h for h in ledger.holds if h.booking_id not in ids]),
        desktop_spans=without(situation.desktop_spans, [booking.span for booking in held]),
        rule_spans=without(situation.rule_spans, same_rule),
        owner_bookings=without(situation.owner_bookings, [(b.span, len(b.seats)) for b in held]),
    )
