"""The planning timeline, which shows each card's plans and booked profiles over time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import groupby

from sqlalchemy import select
from sqlalchemy.orm import contains_eager, selectinload

from bookables.core.lifecycle import HOLDING, BookingState
from bookables.core.spans import Load, Span, levels, peak
from bookables.db import db, fetch_all
from bookables.models.bookings import Booking, Seat
from bookables.models.hardware import Card, Node, Resource
from bookables.models.people import User
from bookables.models.plans import Plan
from bookables.services.base import permissions
from bookables.services.capacity import availability


class Kind(StrEnum):
    PINNED = "pinned"
    AUTOMATIC = "automatic"
    MAINTENANCE = "maintenance"


@dataclass(frozen=True)
class TimelineBar:
    """A span during which a card is pinned to a profile, booked for one, or in maintenance."""

    card: Card
    kind: Kind
    profile: str | None
    span: Span
    # The largest number of seats that are booked at any one time during the span.
    booked: int
    plan_id: int | None = None
    note: str = ""

    @property
    def offered(self) -> int:
        return next((p.seats or 0 for p in self.card.profiles if p.profile == self.profile), 0)


def cards_in_service(actor: User, *, profiles: bool = True) -> Sequence[Card]:
    permissions.require_admin(actor)
    query = select(Card).join(Node).where(~Card.removed).order_by(Node.name, Card.position)
    query = query.options(selectinload(Card.profiles)) if profiles else query
    return fetch_all(query.options(contains_eager(Card.node)))


def bars(actor: User, window: Span) -> list[TimelineBar]:
    """Returns the timeline's bars that overlap the window, in order of their start."""
    cards = {card.id: card for card in cards_in_service(actor)}
    availability.check_window(window)
    plans = fetch_all(select(Plan).where(Plan.ends_at > window.start, Plan.starts_at < window.end))
    # A plan's seats are counted over its whole span, even where that extends beyond the window.
    edges = [window, *(plan.span for plan in plans)]
    widened = Span(min(span.start for span in edges), max(span.end for span in edges))
    loads = _booked(widened)
    found, pinned = [], defaultdict(list)
    for plan in plans:
        if card := cards.get(plan.card_id):
            kind = Kind.PINNED if plan.profile else Kind.MAINTENANCE
            booked = peak(loads.get((card.id, plan.profile or ""), []), plan.span)
            found.append(
                TimelineBar(card, kind, plan.profile, plan.span, booked, plan.id, plan.note)
            )
            pinned[card.id, plan.profile].append(plan.span)
    for (card_id, profile), seats in loads.items():
        if card := cards.get(card_id):
            runs = _unpinned_runs(seats, pinned[card_id, profile], window)
            found += [TimelineBar(card, Kind.AUTOMATIC, profile, span, most) for span, most in runs]
    return sorted(found, key=lambda bar: (bar.span.start, bar.card.id))


def _booked(window: Span) -> dict[tuple[int, str], list[Load]]:
    """Returns the booked seats that overlap the window, by card id and profile."""
    query = (
        select(Seat.card_id, Resource.profile, Booking.starts_at, Booking.ends_at)
        .select_from(Booking)
        .join(Seat)
        .join(Resource)
        .where(Booking.state.in_((*HOLDING, BookingState.FINISHED)))
        .where(Booking.ends_at > window.start, Booking.starts_at < window.end)
    )
    loads = defaultdict(list)
    for card_id, profile, start, end in db.session.execute(query):
        loads[card_id, profile].append((Span(start, end), 1))
    return loads


def _unpinned_runs(seats: list[Load], pinned: list[Span], window: Span) -> Iterator[Load]:
    """Yields each unbroken span with booked seats outside the pinned spans, and its peak."""
    # Each pinned span gets a negative load that is large enough to cancel all the seats.
    steps = levels([*seats, *((span, -len(seats)) for span in pinned)], window)
    for in_use, run in groupby(steps, key=lambda step: step[1] > 0):
        if in_use:
            spans, counts = zip(*run, strict=True)
            yield Span(spans[0].start, spans[-1].end), max(counts)
