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


def to_book(
    desktop_id: int, times: Sequence[Span], verb: str = "Book", *, profile: str | None = None
) -> list[Offer]:
    """Returns a button that books the desktop for each time, with that GPU or its usual one."""
    return [Offer(f"{verb} {format_span(t)}", *_booking(desktop_id, t, profile)) for t in times]


def for_slot(refused: Refused, desktop_id: int, asked: Span, profile: str | None) -> list[Offer]:
    """Offers other times for the GPU, and other GPUs for the time."""
    times = to_book(desktop_id, refused.times, profile=profile)
    return times + _with_other_gpus(refused, desktop_id, asked)


def for_start_now(
    refused: Refused, desktop_id: int, minutes: int, profile: str | None, *, restart: bool = False
) -> list[Offer]:
    """Offers later times for the GPU, and to start now with each other GPU that is free."""
    action = url_for("desktops.start_now", desktop_id=desktop_id)
    fields = {"minutes": str(minutes)} | ({"restart": "1"} if restart else {})
    return to_book(desktop_id, refused.times, profile=profile) + [
        Offer(f"Start now with {other}", action, fields | {"profile": other})
        for other in refused.profiles
    ]


def for_new_booking(
    refused: Refused, desktop_id: int, asked: Span, profile: str | None
) -> list[Offer]:
    """Offers the other times, and another GPU, to wait or to displace at the time asked for."""
    action, fields = _booking(desktop_id, asked, profile)
    offers = to_book(desktop_id, refused.times, "Use", profile=profile)
    offers += _with_other_gpus(refused, desktop_id, asked)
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


def _with_other_gpus(refused: Refused, desktop_id: int, asked: Span) -> list[Offer]:
    """Returns a button for each other GPU that is free at the time that was asked for."""
    offers = []
    for profile in refused.profiles:
        action, fields = _booking(desktop_id, asked, profile)
        # The calendar takes away every offer that has a `choice` once another time is chosen.
        offers.append(Offer(f"Book with {profile}", action, fields | {"choice": "other_gpu"}))
    return offers


def _booking(desktop_id: int, span: Span, profile: str | None) -> tuple[str, dict[str, str]]:
    """Returns the address and the fields of a form that books the desktop."""
    fields = SpanForm.values_for(span) | ({"profile": profile} if profile else {})
    return url_for("bookings.book", desktop_id=desktop_id), fields
