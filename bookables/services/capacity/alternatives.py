"""Finds other times and profiles for someone who was refused or displaced.

The search runs outside the write lock, so what it suggests may be taken before it is booked.
"""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta, tzinfo
from itertools import compress

from sqlalchemy import select

from bookables.core.admission import (
    Refusal,
    RefusalCode,
    StartKind,
    remaining_span,
    would_accept,
)
from bookables.core.messages import Message
from bookables.core.placement import might_fit
from bookables.core.spans import MINUTE, Span
from bookables.core.suggestions import (
    MAX_SUGGESTIONS,
    nearest_allowed_span,
    nearest_times,
)
from bookables.db import db, fetch_all, writing
from bookables.errors import Refused
from bookables.models.bookings import Booking
from bookables.models.hardware import Resource
from bookables.services.base import events, wording
from bookables.services.capacity import earliest_slot, extensions
from bookables.services.capacity.resource_choice import ResourceSituations
from bookables.services.capacity.seat_request import Request

# The search tries each distance in order. Most refusals have a free time close by, which is much
# cheaper to find.
SEARCH_DISTANCES = (timedelta(hours=8), timedelta(days=7))


def refusal_with_alternatives(refusal: Refusal, request: Request, zone: tzinfo) -> Refused:
    """Returns the error for a refusal, with the times and profiles that would work instead."""
    if request.changing and request.start is StartKind.KEPT and not request.finish_by:
        booked = request.changing.span
        minutes = extensions.longest(request.changing, (request.span.end - booked.end) // MINUTE)
        times = [Span(booked.start, booked.end + minutes * MINUTE)] if minutes else []
        return Refused(refusal, _describe_times(times, zone) or "It cannot be extended.", times)
    # A later booking cannot name a card, so the offers ignore what the launch dialog chose.
    times = other_times(replace(request, choice=None))
    words = (
        _describe_times(times, zone)
        or f"No other time within {SEARCH_DISTANCES[-1].days} days would work."
    )
    full = refusal.code in (RefusalCode.NO_CAPACITY, RefusalCode.WOULD_DISPLACE)
    note = earliest_slot.local_storage_note(request) if full else ""
    profiles = _other_profiles(request) if full else []
    free = f"Free at the time that you asked for: {', '.join(profiles)}." if profiles else ""
    return Refused(refusal, f"{note}{words} {free}", times, profiles, note + free)


def other_times(request: Request) -> list[Span]:
    """Returns the times nearest to the requested one at which the request would be accepted."""
    moment = Span(request.span.start, request.span.start + MINUTE)
    aim = nearest_allowed_span(request.situation(moment), request.span)
    for distance in SEARCH_DISTANCES:
        times = nearest_times(request.situation(aim.widened(distance * 1.5)), aim, distance)
        if len(times) == MAX_SUGGESTIONS:
            break
    return times


def other_times_for_booking(booking: Booking) -> list[Span]:
    """Returns other times for a seatless booking's GPU, or none if its owner cannot book that.

    A class's seat gets none either, because only its teachers choose its time.
    """
    if booking.course_id:
        return []
    with suppress(Refused):
        return other_times(
            Request([booking.desktop], booking.span, StartKind.CHOSEN, gpu=booking.resource)
        )
    return []


def add_to_notice(booking_id: int) -> None:
    """Adds other times to the notice that told a person of a displacement.

    It runs after the displacement is committed, so that the search does not hold the write lock.
    """
    booking = db.session.get_one(Booking, booking_id)
    if offer := _offer(other_times_for_booking(booking)):
        with writing():
            events.amend_notice(booking, "displaced", offer=offer)


def _offer(times: list[Span]) -> Message | None:
    if not times:
        return None
    key = "booking.nearest_times" if times[1:] else "booking.nearest_time"
    return Message(key, span=times[0], others=times[1:])


def _describe_times(times: list[Span], zone: tzinfo) -> str:
    return wording.word(offer, zone) if (offer := _offer(times)) else ""


def _other_profiles(request: Request) -> list[str]:
    """Returns the other profiles on which the request would be accepted at the requested time."""
    window = request.span.widened(SEARCH_DISTANCES[0])
    own = request.situation(window)
    situations, span = ResourceSituations(request, window, own), remaining_span(own, request.span)
    offered = {name for card in own.ledger.cards for name in card.seats}
    offered.discard(request.resource.profile)
    resources = fetch_all(select(Resource).where(Resource.profile.in_(offered)))
    singles = [
        (situations.access.demand_of(request.desktops[0], r.profile), span) for r in resources
    ]
    found = []
    for resource in compress(resources, might_fit(own.ledger.narrowed(span), singles)):
        with suppress(Refused):
            if would_accept(situations.on(resource), request.span, request.start):
                found.append(resource.profile)
    return sorted(found, key=lambda name: (len(name), name))
