"""What would work instead, for someone who is refused or displaced. It takes no lock."""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta, tzinfo
from itertools import compress

from sqlalchemy import select

from bookables.core.admission import Code, Refusal, Situation, Start, ahead, broken_limit
from bookables.core.placement import NEIGHBOURHOOD, might_fit
from bookables.core.spans import MINUTE, Span
from bookables.core.suggestions import OFFERS, aim_of, fits, nearest_times
from bookables.core.wallclock import say_span
from bookables.db import db, fetch_all, writing
from bookables.errors import Refused
from bookables.models.bookings import Booking
from bookables.models.hardware import Resource
from bookables.models.records import Notice
from bookables.services.base import permissions
from bookables.services.base.site import zone_of
from bookables.services.capacity import earliest_slot, snapshot
from bookables.services.capacity.seat_request import Request
from bookables.services.capacity.usable_cards import UsableCards
from bookables.services.priorities import rules

# Most refusals have times close by, which are much cheaper to find.
REACHES = (timedelta(hours=8), timedelta(days=7))


def advised(refusal: Refusal, request: Request, zone: tzinfo) -> Refused:
    if request.changing and request.start is Start.KEPT:
        longest = _longest_extension(request, request.changing)
        times = [longest] if longest else []
        return Refused(refusal, _say(times, zone) or "It cannot be extended.", times)
    times = other_times(request)
    words = _say(times, zone) or f"No other time within {REACHES[-1].days} days would work."
    full = refusal.code in (Code.NO_CAPACITY, Code.WOULD_DISPLACE)
    if full:
        words = earliest_slot.local_storage_note(request) + words
    profiles = _other_profiles(request) if full else []
    if profiles:
        words += f" Free at the time that you asked for: {', '.join(profiles)}."
    return Refused(refusal, words, times, profiles)


def other_times(request: Request) -> list[Span]:
    moment = Span(request.span.start, request.span.start + MINUTE)
    aim = aim_of(request.situation(moment), request.span)
    for reach in REACHES:
        times = nearest_times(request.situation(aim.widened(reach * 1.5)), aim, reach)
        if len(times) == OFFERS:
            break
    return times


def instead_of(booking: Booking) -> list[Span]:
    """Other times for a booking that has no seat."""
    with suppress(Refused):
        return other_times(Request([booking.desktop], booking.span, Start.CHOSEN))
    return []


def add_to_notice(booking_id: int) -> None:
    """Completes a displaced person's notice, once the lock is released."""
    booking = db.session.get_one(Booking, booking_id)
    if words := _say(instead_of(booking), zone_of(booking.owner)):
        with writing():
            notices = select(Notice).filter_by(booking_id=booking_id, kind="displaced")
            if notice := db.session.scalar(notices.order_by(Notice.id.desc()).limit(1)):
                notice.text += f" {words}"


def _say(times: list[Span], zone: tzinfo) -> str:
    if not times:
        return ""
    nearest, *others = (say_span(span, zone) for span in times)
    also = f" Also free: {'; '.join(others)}." if others else ""
    return f"The nearest time that works is {nearest}.{also}"


def _other_profiles(request: Request) -> list[str]:
    situation = request.situation(request.span.widened(REACHES[0]))
    ledger, person = situation.ledger, request.organiser or request.desktops[0].owner
    offered = {name for card in ledger.cards for name in card.seats}
    offered.discard(situation.demands[0].profile)
    reach, span, found = UsableCards(ledger.cards), ahead(situation, request.span), []
    resources = fetch_all(select(Resource).where(Resource.profile.in_(offered)))
    singles = [(reach.demand_of(request.desktops[0], each.profile), span) for each in resources]
    for resource in compress(resources, might_fit(ledger.narrowed(span), singles)):
        if permissions.is_shared_with(resource.share_list, person) and rules.rule_for(
            person, resource
        ):
            demands = tuple(reach.demand_of(each, resource.profile) for each in request.desktops)
            if fits(ledger, demands, span):
                found.append(resource.profile)
    return sorted(found, key=lambda name: (len(name), name))


def _longest_extension(request: Request, booking: Booking) -> Span | None:
    """By halving: what fits until some end also fits until any earlier one."""
    most = snapshot.rule_of(booking.desktop, request.organiser).max_time * MINUTE
    limit = min(request.span.end, booking.starts_at + most + MINUTE)
    situation = request.situation(Span(booking.starts_at, limit).widened(NEIGHBOURHOOD))
    works, fails = 0, -((booking.ends_at - limit) // MINUTE)
    while fails - works > 1:
        middle = (works + fails) // 2
        if _works(situation, replace(booking.span, end=booking.ends_at + middle * MINUTE)):
            works = middle
        else:
            fails = middle
    return Span(booking.starts_at, booking.ends_at + works * MINUTE) if works else None


def _works(situation: Situation, span: Span) -> bool:
    within_limits = broken_limit(situation, span, Start.KEPT) is None
    return within_limits and fits(situation.ledger, situation.demands, ahead(situation, span))
