"""A request for seats, and the situation in which it is decided."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import select

from bookables.core.admission import Situation, Start
from bookables.core.lifecycle import HOLDING, BookingState
from bookables.core.spans import Span
from bookables.db import db
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop
from bookables.models.hardware import Resource
from bookables.models.people import User
from bookables.services import capacity


@dataclass(frozen=True)
class Choice:
    """What a person picked at a launch, in place of automatic placement."""

    card_ids: frozenset[int]
    resource: Resource


@dataclass(frozen=True)
class Request:
    desktops: Sequence[Desktop]
    span: Span
    start: Start
    # The booking that is to get the seats, if it exists already.
    changing: Booking | None = None
    # For a class: the person under whose rule it comes.
    organiser: User | None = None
    choice: Choice | None = None

    @property
    def resource(self) -> Resource:
        return (self.choice or self.changing or self.desktops[0]).resource

    def situation(self, window: Span) -> Situation:
        changing = self.changing
        situation = capacity.load_situation(
            self.desktops, window, changing, self.organiser, self.resource
        )
        if self.choice:
            (demand,) = situation.demands
            demand = replace(demand, card_ids=demand.card_ids & self.choice.card_ids)
            return replace(situation, demands=(demand,))
        if changing and changing.state is BookingState.ACTIVE:
            spots = changing.spots
            demand = replace(situation.demands[0], preferred=spots, seats=len(spots), stays=True)
            return replace(situation, demands=(demand,))
        # A desktop keeps running across back-to-back bookings only on the same seats.
        beside = select(Booking).where(
            Booking.desktop_id.in_([desktop.id for desktop in self.desktops]),
            Booking.ends_at >= self.span.start,
            Booking.state.in_(HOLDING),
            (Booking.ends_at == self.span.start) | (Booking.starts_at == self.span.end),
        )
        kin = [*filter(None, [changing]), *db.session.scalars(beside.order_by(-Booking.id))]
        kin.sort(key=lambda booking: booking.ends_at == self.span.start)
        preferred = {booking.desktop_id: booking.spots for booking in kin}
        demands = tuple(
            replace(demand, preferred=preferred.get(desktop.id, ()))
            for desktop, demand in zip(self.desktops, situation.demands, strict=True)
        )
        return replace(situation, demands=demands)
