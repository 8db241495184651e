"""Decides whether a booking's owner still has access to what they booked.

The start of a booking and every admin's change ask the same question here. A booking that a change
leaves confirmed is therefore not turned away at its start.
"""

from functools import cache

from sqlalchemy import func, select

from bookables import clock
from bookables.core.lifecycle import HOLDING, QUEUED
from bookables.core.messages import Message
from bookables.db import db, fetch_rows
from bookables.models.bookings import Booking
from bookables.models.hardware import Resource
from bookables.models.people import User
from bookables.services.base import permissions
from bookables.services.hardware.share_matching import ShareMatcher


def has_access(booking: Booking) -> bool:
    """Says whether the owner is active, and the resource is shared with whoever booked it.

    A class is booked by its teacher. A share counts if it had not expired when the booking was
    made, so a share that merely runs out leaves earlier bookings standing.
    """
    person, shares = booking.organiser or booking.owner, booking.resource.share_list
    return booking.owner.active and permissions.is_shared_with(shares, person, booking.created_at)


def why_lost(booking: Booking) -> Message:
    """Returns the reason that is given when a booking is cancelled for lack of access."""
    key = "cause.teacher_access_lost" if booking.organiser else "cause.access_lost"
    return Message(key, resource=booking.resource.name)


def bookings_without_access() -> list[Booking]:
    """Returns the running, confirmed and queued bookings for which `has_access` is false."""
    person_id = func.coalesce(Booking.organiser_id, Booking.owner_id)
    query = (
        select(Booking.id, User.active, Resource.share_list_id, person_id)
        .join(User, User.id == Booking.owner_id)
        .join(Resource, Resource.id == Booking.resource_id)
        .where(Booking.state.in_((*HOLDING, *QUEUED)), Booking.ends_at > clock.now())
    )
    # A share that is in force now was also in force earlier. That rules out nearly all bookings
    # without loading them.
    is_shared_now = cache(ShareMatcher().includes)
    doubtful = sorted(
        booking_id
        for booking_id, active, share_list_id, user_id in fetch_rows(query)
        if not (active and is_shared_now(share_list_id, user_id))
    )
    loaded = (db.session.get_one(Booking, booking_id) for booking_id in doubtful)
    return [booking for booking in loaded if not has_access(booking)]
