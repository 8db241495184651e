"""Sites on which bookings run commands."""

from bookables.db import db, writing
from bookables.models.bookings import Booking
from bookables.services.bookings import commands


def give_command(site, booking_id, command):
    """Skips the checks, so that a desktop on a simulated node can have one."""
    with site.app.app_context(), writing():
        booking = db.session.get_one(Booking, booking_id)
        commands.store(booking.owner, booking, command)
