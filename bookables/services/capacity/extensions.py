"""Finds how far a booking can be extended, so that only extensions that fit are offered."""

from bisect import bisect_left

from bookables.core.admission import Situation, StartKind, would_accept
from bookables.core.placement import NEIGHBOURHOOD
from bookables.core.priorities import RuleTerms
from bookables.core.spans import MINUTE, Span
from bookables.errors import Refused
from bookables.models.bookings import Booking
from bookables.services.capacity import snapshot
from bookables.services.capacity.seat_request import Request

# Pages offer extensions of these many minutes.
USUAL_MINUTES = (15, 30, 60)


def allowed_by_max_time(rule: RuleTerms, span: Span) -> int:
    """Returns the whole minutes that can be added to the span within the rule's max time."""
    return max(0, (rule.max_time * MINUTE - span.length) // MINUTE)


def longest(booking: Booking, most: int) -> int:
    """Returns the most minutes, up to `most`, that can be added to the booking. It may be 0."""
    try:
        rule = snapshot.rule_of(booking.desktop, booking.organiser, booking.resource)
    except Refused:
        return 0
    if (most := min(most, allowed_by_max_time(rule, booking.span))) <= 0:
        return 0

    def extended(minutes: int) -> Span:
        return Span(booking.starts_at, booking.ends_at + minutes * MINUTE)

    def fits(situation: Situation, minutes: int) -> bool:
        return would_accept(situation, extended(minutes), StartKind.KEPT)

    request = Request([booking.desktop], extended(most), StartKind.KEPT, booking, booking.organiser)
    # Usually the seat is simply free, which the few bookings in the span itself can show.
    if fits(request.situation(request.span), most):
        return most
    # A booking that fits until some end also fits until earlier ones, so a binary search works.
    around = request.situation(request.span.widened(NEIGHBOURHOOD))
    return bisect_left(range(1, most + 1), True, key=lambda minutes: not fits(around, minutes))


def choices_for(booking: Booking) -> list[int]:
    """Returns the usual extensions of a booking, in minutes, each cut to what fits."""
    most = longest(booking, USUAL_MINUTES[-1]) if booking.is_open and not booking.course_id else 0
    return cut_to(most)


def cut_to(most: int) -> list[int]:
    """Returns the usual extensions, with none longer than `most` minutes."""
    return sorted({min(minutes, most) for minutes in USUAL_MINUTES} - {0})
