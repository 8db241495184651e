"""Makes the buttons that are offered when a booking, or a change to one, is refused."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from flask import url_for

from bookables import clock
from bookables.core.i18n import _, ngettext
from bookables.core.spans import MINUTE, Span, ceil_minute
from bookables.core.wallclock import format_clock, format_minutes
from bookables.errors import Refused
from bookables.models.bookings import Booking
from bookables.services.bookings.new_booking import LONGEST_WINDOW
from bookables.services.bookings.waiting_list import WORTH_WAITING
from bookables.web.base.formatting import format_moment, format_span, zone
from bookables.web.base.refusals import Offer
from bookables.web.bookings.floating_forms import Asked, DeadlineForm, FloatingForm
from bookables.web.bookings.forms import SpanForm


def to_book(
    desktop_id: int,
    times: Sequence[Span],
    *,
    profile: str | None = None,
    command: str | None = None,
    instead: bool = False,
) -> list[Offer]:
    """Returns a button that books the desktop for each time, with that GPU or its usual one.

    `instead` words the buttons as replacing a time that the person has typed.
    """

    def offer(time: Span) -> Offer:
        span = format_span(time)
        label = _("Use %(span)s", span=span) if instead else _("Book %(span)s", span=span)
        # Only the floating form takes a command. A window with no time to spare fixes the booking.
        asked = Asked(time, time.end if command else None, command)
        return Offer(label, *_booking(desktop_id, asked, profile))

    return [offer(time) for time in times]


def for_slot(refused: Refused, desktop_id: int, asked: Span, profile: str | None) -> list[Offer]:
    """Offers other times for the GPU, and other GPUs for the time."""
    times = to_book(desktop_id, refused.times, profile=profile)
    times += _to_float(refused, desktop_id, asked, profile)
    return times + _with_other_gpus(refused, desktop_id, Asked(asked))


def for_start_now(
    refused: Refused, desktop_id: int, minutes: int, profile: str | None, *, restart: bool = False
) -> list[Offer]:
    """Offers later times for the GPU, and to start now with each other GPU that is free."""
    action = url_for("desktops.start_now", desktop_id=desktop_id)
    fields = {"minutes": str(minutes)} | ({"restart": "1"} if restart else {})
    offers = to_book(desktop_id, refused.times, profile=profile)
    if refused.times:
        now = clock.now()
        offers += _to_float(refused, desktop_id, Span(now, now + minutes * MINUTE), profile)
    return offers + [
        Offer(_("Start now with %(profile)s", profile=other), action, fields | {"profile": other})
        for other in refused.profiles
    ]


def for_new_booking(
    refused: Refused, desktop_id: int, asked: Asked, profile: str | None
) -> list[Offer]:
    """Offers the other times, and another GPU, to wait or to displace at the time asked for."""
    action, fields = _booking(desktop_id, asked, profile)
    if asked.finish_by:
        wider = dict.fromkeys(widened(asked, time) for time in refused.times)
        offers = [_floating(desktop_id, each, asked.span, profile) for each in wider]
    else:
        offers = to_book(desktop_id, refused.times, profile=profile, instead=True)
        offers += _to_float(refused, desktop_id, asked.span, profile)
    offers += _with_other_gpus(refused, desktop_id, asked)
    if refused.refusal.code in WORTH_WAITING:
        offers.append(Offer(_("Join the waiting list"), action, fields | {"choice": "wait"}))
    return offers + to_displace(refused, "book", action, fields)


def for_change(
    refused: Refused, booking: Booking, asked: Span, back: str | None, *, fixing: bool = False
) -> list[Offer]:
    """Offers other times for a booking. Each button then leads to the page `back`, if given.

    `fixing` says that the person asked for a floating booking's time to be fixed.
    """
    action = url_for("bookings.show", booking_id=booking.id, next=back)

    def fields(span: Span) -> dict[str, str]:
        values = SpanForm.values_for(span)
        if span.start == booking.starts_at:
            # Without an occurrence, the form keeps the start exactly as it is, with its seconds.
            values.pop("start_occurrence", None)
        return values | ({"fix": "1"} if fixing else {})

    def label(span: Span) -> str:
        if span.start == booking.starts_at and span.end > booking.ends_at:
            return _("Extend until %(time)s", time=format_clock(span.end, zone()))
        return _("Use %(span)s", span=format_span(span))

    offers = [Offer(label(time), action, fields(time)) for time in refused.times]
    verb = "extend" if asked.start == booking.starts_at else "move"
    return offers + to_displace(refused, verb, action, fields(asked))


def for_deadline(refused: Refused, booking: Booking, asked: Asked) -> list[Offer]:
    """Offers later deadlines for a booking, and to displace others for the one asked for."""
    action = url_for("bookings.show", booking_id=booking.id)
    deadline, length = asked.finish_by or asked.span.end, asked.span.length
    offers = [
        Offer(_float_label(t, t.end), action, DeadlineForm.deadline_values(t.length, t.end))
        for t in refused.times
        if t.start >= asked.span.start and t.end > deadline
    ]
    fields = DeadlineForm.deadline_values(length, deadline)
    return offers + to_displace(refused, "save", action, fields)


def widened(asked: Asked, free: Span) -> Asked:
    """Returns the floating request nearest to `asked` whose window has this free time in it.

    It needs no search to be sure of a seat, because it can always lie at that time.
    """
    finish_by = max(asked.finish_by or free.end, free.end)
    start = min(max(asked.span.start, finish_by - LONGEST_WINDOW), free.start)
    finish_by = min(finish_by, start + LONGEST_WINDOW)
    return replace(asked, span=free.starting(start), finish_by=finish_by)


def for_extension(
    refused: Refused, booking: Booking, minutes: int, back: str | None
) -> list[Offer]:
    asked = Span(booking.starts_at, booking.ends_at + minutes * MINUTE)
    return for_change(refused, booking, asked, back)


def to_displace(refused: Refused, verb: str, action: str, fields: dict[str, str]) -> list[Offer]:
    """Returns the button that repeats the request with consent to displace, if that would work."""
    if not (count := refused.refusal.displaces):
        return []
    label = {
        "book": ngettext(
            "Displace %(num)s booking and book", "Displace %(num)s bookings and book", count
        ),
        "extend": ngettext(
            "Displace %(num)s booking and extend", "Displace %(num)s bookings and extend", count
        ),
        "move": ngettext(
            "Displace %(num)s booking and move", "Displace %(num)s bookings and move", count
        ),
        "save": ngettext(
            "Displace %(num)s booking and save", "Displace %(num)s bookings and save", count
        ),
    }[verb]
    return [Offer(label, action, fields | {"choice": "displace"}, displaces=True)]


def _to_float(refused: Refused, desktop_id: int, asked: Span, profile: str | None) -> list[Offer]:
    """Offers to float up to the first later time that works, if an earlier one could free up."""
    later = [t for t in refused.times if t.start > asked.start and t.length == asked.length]
    if not later or refused.refusal.code not in WORTH_WAITING:
        return []
    first = min(later, key=lambda time: time.start)
    return [_floating(desktop_id, widened(Asked(asked), first), asked, profile)]


def _floating(desktop_id: int, offered: Asked, asked: Span, profile: str | None) -> Offer:
    label = _float_label(offered.span, offered.finish_by or offered.span.end)
    if offered.span.start < asked.start:
        label = _(
            "%(label)s, not before %(when)s", label=label, when=format_moment(offered.span.start)
        )
    action, fields = _booking(desktop_id, offered, profile)
    return Offer(label, action, fields | {"choice": "float"})


def _float_label(span: Span, finish_by: datetime) -> str:
    deadline = format_moment(ceil_minute(finish_by))
    return _(
        "Float %(length)s, finished by %(deadline)s",
        length=format_minutes(span.minutes),
        deadline=deadline,
    )


def _with_other_gpus(refused: Refused, desktop_id: int, asked: Asked) -> list[Offer]:
    """Returns a button for each other GPU that is free at the time that was asked for."""
    offers = []
    for profile in refused.profiles:
        action, fields = _booking(desktop_id, asked, profile)
        # The calendar takes away every offer that has a `choice` once another time is chosen.
        offers.append(
            Offer(
                _("Book with %(profile)s", profile=profile),
                action,
                fields | {"choice": "other_gpu"},
            )
        )
    return offers


def _booking(desktop_id: int, asked: Asked, profile: str | None) -> tuple[str, dict[str, str]]:
    """Returns the address and the fields of a form that books the desktop."""
    fields = FloatingForm.values_for(asked) if asked.finish_by else SpanForm.values_for(asked.span)
    fields |= {"profile": profile} if profile else {}
    return url_for("bookings.book", desktop_id=desktop_id), fields
