"""The addresses of a booking's page and of a desktop's calendar."""

from typing import Any

from flask import url_for

from bookables.models.desktops import Desktop


def booking_url(booking_id: int | None) -> str | None:
    return url_for("bookings.show", booking_id=booking_id) if booking_id else None


def calendar_url(desktop: Desktop, profile: str | None, at: str | None, **values: Any) -> str:
    """Returns the address of the calendar at a wall-clock time, with that GPU chosen.

    `values` fill in its form for a floating booking.
    """
    other = profile if profile and profile != desktop.resource.profile else None
    return url_for("bookings.book", desktop_id=desktop.id, at=at, profile=other, **values)
