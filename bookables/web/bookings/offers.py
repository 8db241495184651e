"""Makes the buttons that are offered when a booking, or a change to one, is refused."""

from collections.abc import Sequence

from flask import url_for

from bookables.core.spans import MINUTE, Span
from bookables.core.wallclock import format_clock
from bookables.errors import Refused
from bookables.models.bookings import Booking
from bookables.services.bookings.waiting_list import WORTH_WAITING
from bookables.web.base.formatting import count_of, format_span, zone
from bookables.web.base.refusals import Offer
from bookables.web.bookings.forms import SpanForm


def to_book(desktop_id: int, times: Sequence[Span], verb: str = "Book") -> list[Offer]:
    """Returns a button that books the desktop for each of these times."""
    action = url_for("bookings.book", desktop_id=desktop_id)
    return [Offer(f"{verb} {format_span(t)}", action, SpanForm.values_for(t)) for t in times]


def for_new_booking(refused: Refused, desktop_id: int, asked: Span) -> list[Offer]:
    """Offers the other times, and to displace or to wait at the time that was asked for."""
    action, fields = url_for("bookings.book", desktop_id=desktop_id), SpanForm.values_for(asked)
    offers = to_book(desktop_id, refused.times, "Use")
    if refused.refusal.code in WORTH_WAITING:
        offers.append(Offer("Join the waiting list", action, fields | {"choice": "wait"}))
    return offers + to_displace(refused, "book", action, fields)


def for_change(refused: Refused, booking: Booking, asked: Span, back: str | None) -> list[Offer]:
    """Offers other times for a booking. Each button then leads to the page `back`, if given."""
    action = url_for("bookings.show", booking_id=booking.id, next=back)

    def fields(span: Span) -> dict[str, str]:
        values = SpanForm.values_for(span)
        if span.start == booking.starts_at:
            # Without an occurrence, the form keeps the start exactly as it is, with its seconds.
            values.pop("start_occurrence", None)
        return values

    def label(span: Span) -> str:
        if span.start == booking.starts_at and span.end > booking.ends_at:
            return f"Extend until {format_clock(span.end, zone())}"
        return f"Use {format_span(span)}"

    offers = [Offer(label(time), action, fields(time)) for time in refused.times]
    verb = "extend" if asked.start == booking.starts_at else "move"
    return offers + to_displace(refused, verb, action, fields(asked))


def for_extension(
    refused: Refused, booking: Booking, minutes: int, back: str | None
) -> list[Offer]:
    asked = Span(booking.starts_at, booking.ends_at + minutes * MINUTE)
    return for_change(refused, booking, asked, back)


def to_displace(refused: Refused, verb: str, action: str, fields: dict[str, str]) -> list[Offer]:
    """Returns the button that repeats the request with consent to displace, if that would work."""
    if not (count := refused.refusal.displaces):
        return []
    label = f"Displace {count_of(count, 'booking')} and {verb}"
    return [Offer(label, action, fields | {"choice": "displace"}, displaces=True)]
