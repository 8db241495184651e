"""The sentences with which pages confirm a booking, and explain a floating one."""

from bookables.core.i18n import _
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
        name = _("%(owner)s's %(desktop)s", owner=desktop.owner.display_name, desktop=name)
    time = _length_and_deadline(booking) if booking.floats else format_span(booking.span)
    if booking.resource is not desktop.resource:
        time = _("%(time)s, with %(gpu)s", time=time, gpu=booking.resource.name)
    if booking.state is BookingState.WAITING:
        done = _("%(desktop)s is on the waiting list for %(time)s.", desktop=name, time=time)
    else:
        done = _("Booked %(desktop)s for %(time)s.", desktop=name, time=time)
    return f"{done} {_present_time(booking)}".strip()


def changed_message(booking: Booking, *, floated: bool) -> str:
    """Says where a changed booking lies. `floated` is whether it floated before the change."""
    if booking.floats:
        floats = _("The booking floats: %(time)s.", time=_length_and_deadline(booking))
        return f"{floats} {_present_time(booking)}"
    if floated:
        return _("The booking is now fixed at %(span)s.", span=format_span(booking.span))
    return _("The booking is now %(span)s.", span=format_span(booking.span))


def floating_note(booking: Booking) -> str:
    """Names a floating booking's window, and when its time will be fixed. Others get ""."""
    if not (is_tentative(booking) or (booking.floats and booking.state in QUEUED)):
        return ""
    window = format_span(booking.window)
    if booking.state in QUEUED:
        return _("It waits for any time within %(window)s.", window=window)
    fixed_at = format_moment(booking.starts_at - get_site().protected_minutes * MINUTE)
    return _(
        "It may move within %(window)s. If it stays here, its time is fixed on %(fixed_at)s.",
        window=window,
        fixed_at=fixed_at,
    )


def _length_and_deadline(booking: Booking) -> str:
    length = format_minutes(booking.span.minutes)
    return _(
        "%(length)s, finished by %(when)s", length=length, when=format_moment(booking.window.end)
    )


def _present_time(booking: Booking) -> str:
    if not is_tentative(booking):
        return ""
    return _(
        "For now it lies at %(span)s. You are told when its time is fixed.",
        span=format_span(booking.span),
    )
