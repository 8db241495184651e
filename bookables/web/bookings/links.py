"""The address of a booking's page, for tables that link to it."""

from flask import url_for


def booking_url(booking_id: int | None) -> str | None:
    return url_for("bookings.show", booking_id=booking_id) if booking_id else None
