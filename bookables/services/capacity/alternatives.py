"""Finds other times and profiles for someone who was refused or displaced.

The search runs outside the write lock, so what it suggests may be taken before it is booked.
"""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta, tzinfo
from itertools import pairwise

from sqlalchemy import select

from bookables import clock
from bookables.core.admission import (
    Refusal,
    RefusalCode,
    StartKind,
    broken_limit,
    reachable_demands,
    remaining_span,
)
from bookables.core.i18n import _
from bookables.core.ledger import Demand
from bookables.core.messages import Message
from bookables.core.placement import RoomFinder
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
from bookables.services.base.site import get_site
from bookables.services.capacity import earliest_slot, extensions, snapshot
from bookables.services.capacity.resource_choice import ResourceSituations
from bookables.services.capacity.seat_request import Request

# The search tries each distance in order. Most refusals have a free time close by, which is much
# cheaper to find.
SEARCH_DISTANCES = (timedelta(hours=8), timedelta(days=1), timedelta(days=7))
# Bookings are read this much further, since one can be moved only if all of it is known.
MARGIN = timedelta(hours=4)


class _Surroundings:
    """The request's situation for some distance around a span, read and laid out once."""

    def __init__(self, request: Request, span: Span, distance: timedelta) -> None:
        self.span, self.window = span, span.widened(distance + MARGIN)
        self.situation = request.situation(self.window)
        self.room = RoomFinder(self.situation.ledger, self.window)


def refusal_with_alternatives(refusal: Refusal, request: Request, zone: tzinfo) -> Refused:
    """Returns the error for a refusal, with the times and profiles that would work instead."""
    if request.changing and request.start is StartKind.KEPT and not request.finish_by:
        booked = request.changing.span
        minutes = extensions.longest(request.changing, (request.span.end - booked.end) // MINUTE)
        times = [Span(booked.start, booked.end + minutes * MINUTE)] if minutes else []
        return Refused(refusal, _describe_times(times, zone) or _("It cannot be extended."), times)
    # A later booking cannot name a card, so the offers ignore what the launch dialog chose.
    anywhere = replace(request, choice=None)
    near = _near(anywhere)
    times = _nearest_times(anywhere, near)
    words = _describe_times(times, zone) or _(
        "No other time within %(days)s days would work.", days=SEARCH_DISTANCES[-1].days
    )
    full = refusal.code in (RefusalCode.NO_CAPACITY, RefusalCode.WOULD_DISPLACE)
    note = earliest_slot.local_storage_note(request) if full else ""
    profiles = _other_profiles(request, near) if full else []
    free = (
        _("Free at the time that you asked for: %(names)s.", names=", ".join(profiles))
        if profiles
        else ""
    )
    return Refused(refusal, f"{note}{words} {free}", times, profiles, note + free)


def other_times(request: Request) -> list[Span]:
    """Returns the times nearest to the requested one at which the request would be accepted."""
    return _nearest_times(request, _near(request))


def _near(request: Request) -> _Surroundings:
    """Reads the surroundings of the nearest time that the request's rule allows."""
    rule = snapshot.rule_of(
        request.desktops[0],
        request.organiser,
        request.resource,
        snapshot.queued_since(request.changing),
    )
    aim = nearest_allowed_span(request.span, rule, clock.now(), get_site().zone)
    return _Surroundings(request, aim, SEARCH_DISTANCES[0])


def _nearest_times(request: Request, near: _Surroundings) -> list[Span]:
    times: list[Span] = []
    for least, most in pairwise((timedelta(), *SEARCH_DISTANCES)):
        around = _Surroundings(request, near.span, most) if least else near
        times = nearest_times(around.situation, around.room, near.span, (least, most), times)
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


def _other_profiles(request: Request, near: _Surroundings) -> list[str]:
    """Returns the other profiles on which the request would be accepted at the requested time."""
    if not near.window.covers(request.span.widened(MARGIN)):
        near = _Surroundings(request, request.span, SEARCH_DISTANCES[0])
    own, desktop = near.situation, request.desktops[0]
    span, card_ids = remaining_span(own, request.span), frozenset(c.id for c in own.ledger.cards)
    offered = {name for card in own.ledger.cards for name in card.seats}
    # Nothing more is read about a profile for which all the cards together have no room.
    likely = [
        profile
        for profile in offered - {request.resource.profile}
        if near.room.passes_count([Demand(profile, card_ids, desktop.gpu_count)], span)
    ]
    if not likely:
        return []
    situations, found = ResourceSituations(request, near.window, own), []
    query = select(Resource).where(Resource.profile.in_(likely)).order_by(Resource.id)
    for resource in fetch_all(query):
        with suppress(Refused):
            situation = situations.on(resource)
            demands = reachable_demands(situation, request.start)
            allowed = broken_limit(situation, request.span, request.start) is None
            if allowed and near.room.has_room(demands, span, moving=True):
                found.append(resource.profile)
    return sorted(found, key=lambda name: (len(name), name))
