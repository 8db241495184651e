"""The sentence with which a page confirms a new booking."""

from bookables.core.lifecycle import BookingState
from bookables.models.bookings import Booking
from bookables.web.base.formatting import format_span
from bookables.web.base.security import actor


def booked_message(booking: Booking) -> str:
    """Names the owner if that is someone else, and the GPU if it is not the desktop's usual one."""
    desktop, name = booking.desktop, booking.desktop.name
    if desktop.owner_id != actor().id:
        name = f"{desktop.owner.display_name}'s {name}"
    waits = booking.state is BookingState.WAITING
    done = f"{name} is on the waiting list" if waits else f"Booked {name}"
    gpu = "" if booking.resource is desktop.resource else f", with {booking.resource.name}"
    return f"{done} for {format_span(booking.span)}{gpu}."
