"""Makes the calendar's events. Its library has no named time zones, so times are wall-clock."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from flask import url_for

from bookables.core.i18n import N_, _, translate
from bookables.core.labels import label_of
from bookables.core.lifecycle import QUEUED, BookingState
from bookables.core.spans import Span
from bookables.core.wallclock import clock_changes, format_clock, to_local
from bookables.models.bookings import Booking
from bookables.services.bookings.booking_lookup import is_tentative
from bookables.services.capacity.availability import Shade, ShadedSpan
from bookables.web.bookings.wording import floating_note

Event = dict[str, Any]

TITLES = {
    Shade.TOO_SOON: N_("Too soon"),
    Shade.FULL: N_("Full"),
    Shade.DISPLACE: N_("Yours by displacing"),
    Shade.RULE_FULL: N_("Your rule is full"),
    Shade.TOO_FAR: N_("Too far ahead"),
    Shade.QUOTA: N_("Over your quota"),
}


def days(first: date, after_last: date, zone: ZoneInfo) -> Span:
    """Returns the span from midnight on `first` to midnight on `after_last`, in a time zone."""
    start, end = (datetime.combine(day, time(), zone) for day in (first, after_last))
    return Span(start.astimezone(UTC), end.astimezone(UTC))


def shade_event(stretch: ShadedSpan, zone: ZoneInfo) -> Event:
    """Returns the background that shows whether a stretch of time can be booked."""
    return _background(
        *_wall_clock_range(stretch.span, zone),
        stretch.shade,
        translate(TITLES.get(stretch.shade, "")),
    )


def clock_change_events(window: Span, zone: ZoneInfo) -> Iterator[Event]:
    """Yields a background for each hour that a change of the clocks skips or repeats."""
    for moment, shift in clock_changes(window, zone):
        after = to_local(moment, zone)
        if shift > timedelta():
            yield _background(after - shift, after, "clock_change", _("Skipped: clocks go forward"))
        else:
            yield _background(after, after - shift, "clock_change", _("Twice: clocks go back"))


def booking_event(booking: Booking, chosen_desktop_id: int, zone: ZoneInfo) -> Event:
    start, end = _wall_clock_range(booking.span, zone)
    chosen, desktop = booking.desktop_id == chosen_desktop_id, booking.desktop
    title = desktop.name + (
        f" · {label_of(booking.state).lower()}" if booking.state in QUEUED else ""
    )
    classes = [f"booking-{booking.state}", *([] if chosen else ["booking-other"])]
    if tentative := is_tentative(booking):
        title, classes = f"{title} · {_('tentative')}", [*classes, "booking-tentative"]
    if has_other_gpu := booking.resource_id != desktop.resource_id:
        # A narrow column cuts the title short, so the GPU comes first.
        title = f"{booking.resource.name} · {title}"
    return {
        "id": booking.id,
        "start": start.isoformat(timespec="minutes"),
        "end": end.isoformat(timespec="minutes"),
        "title": title,
        "classNames": classes,
        "startEditable": booking.state is BookingState.CONFIRMED and not booking.course_id,
        # A floating booking may have moved since it was drawn, so its length is set on its page.
        "durationEditable": booking.is_open and not (booking.course_id or tentative),
        "extendedProps": {
            "url": url_for("bookings.show", booking_id=booking.id),
            "hasOtherGpu": has_other_gpu,
            "floatingNote": floating_note(booking),
            "times": "–".join(
                format_clock(end, zone) for end in (booking.starts_at, booking.ends_at)
            ),
        },
    }


def _wall_clock_range(span: Span, zone: ZoneInfo) -> tuple[datetime, datetime]:
    """Returns the wall-clock times at which a span is drawn.

    When the clocks go back, an end can read no later than its start. The span is then drawn with
    its true length.
    """
    start, end = to_local(span.start, zone), to_local(span.end, zone)
    return start, end if end > start else start + span.length


def _background(start: datetime, end: datetime, kind: str, title: str) -> Event:
    return {
        "start": start.isoformat(timespec="minutes"),
        "end": end.isoformat(timespec="minutes"),
        "display": "background",
        "title": title,
        "classNames": [f"shade-{kind}"],
    }
