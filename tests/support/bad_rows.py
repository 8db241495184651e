"""Damages rows in ways that the site's own checks would never allow."""

from sqlalchemy import String, literal, update

from bookables.db import db, writing
from bookables.models.bookings import Booking
from bookables.models.people import User


def change(site, model, *conditions, **values):
    with site.app.app_context(), writing():
        db.session.execute(update(model).where(*conditions).values(**values))


def make_unreadable(site, booking_id):
    """Gives the booking a value that raises an error whenever its row is loaded."""
    change(site, Booking, Booking.id == booking_id, end_reason=literal("nonsense", String))


def make_readable(site, booking_id):
    change(site, Booking, Booking.id == booking_id, end_reason=None)


def give_unknown_zone(site, username):
    change(site, User, User.username == username, timezone="Mars/Olympus_Mons")
