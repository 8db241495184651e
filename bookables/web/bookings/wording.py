"""The sentences with which pages confirm a booking, and explain a floating one."""

from bookables.core.lifecycle import QUEUED, BookingState
from bookables.core.spans import MINUTE
from bookables.core.wallclock import format_minutes
from bookables.models.bookings import Booking
from bookables.services.base.site import get_site
from bookables.services.bookings.booking_lookup import is_tentative
from bookables.web.base.formatting import format_moment, format_span
from bookables.web.base.security import actor


def booked_message(booking: Booking) -> str:
    """Names the owner if that is someone else, and the GPU if it is not the desktop's usual one."""
    desktop, name = booking.desktop, booking.desktop.name
    if desktop.owner_id != actor().id:
        name = f"{desktop.owner.display_name}'s {name}"
    waits = booking.state is BookingState.WAITING
    done = f"{name} is on the waiting list" if waits else f"Booked {name}"
    gpu = "" if booking.resource is desktop.resource else f", with {booking.resource.name}"
    if booking.floats:
        return f"{done} for {_length_and_deadline(booking)}{gpu}. {_present_time(booking)}".strip()
    return f"{done} for {format_span(booking.span)}{gpu}."


def changed_message(booking: Booking, *, floated: bool) -> str:
    """Says where a changed booking lies. `floated` is whether it floated before the change."""
    if booking.floats:
        return f"The booking floats: {_length_and_deadline(booking)}. {_present_time(booking)}"
    return f"The booking is now {'fixed at ' if floated else ''}{format_span(booking.span)}."


def floating_note(booking: Booking) -> str:
    """Names a floating booking's window, and when its time will be fixed. Others get ""."""
    if not (is_tentative(booking) or (booking.floats and booking.state in QUEUED)):
        return ""
    window = format_span(booking.window)
    if booking.state in QUEUED:
        return f"It waits for any time within {window}."
    fixed_at = format_moment(booking.starts_at - get_site().protected_minutes * MINUTE)
    return f"It may move within {window}. If it stays here, its time is fixed on {fixed_at}."


def _length_and_deadline(booking: Booking) -> str:
    length = format_minutes(booking.span.minutes)
    return f"{length}, finished by {format_moment(booking.window.end)}"


def _present_time(booking: Booking) -> str:
    if not is_tentative(booking):
        return ""
    return f"For now it lies at {format_span(booking.span)}. You are told when its time is fixed."
