"""Finds the people whose bookings or classes a change of role, category or groups could affect."""

from sqlalchemy import Select, select

from bookables import clock
from bookables.core.lifecycle import HOLDING, QUEUED
from bookables.models.bookings import Booking
from bookables.models.courses import Course
from bookables.models.people import User


def usernames() -> Select[str]:
    """Returns a query for everyone who has an unfinished booking or teaches a current class."""
    unfinished = Booking.state.in_((*HOLDING, *QUEUED)) & (Booking.ends_at > clock.now())
    current = Course.ended_at.is_(None)
    co_teachers = select(User.id).select_from(Course).join(Course.co_teachers).where(current)
    return select(User.username).where(
        User.id.in_(select(Booking.owner_id).where(unfinished))
        | User.id.in_(select(Course.teacher_id).where(current))
        | User.id.in_(co_teachers.correlate(None))
    )
