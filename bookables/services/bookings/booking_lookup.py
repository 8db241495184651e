"""Finds the bookings that a person may see, and the desktops that they may book."""

from collections.abc import Sequence

from sqlalchemy import Select, bindparam, inspect, select
from sqlalchemy.orm import joinedload

from bookables.core.i18n import _
from bookables.core.lifecycle import HOLDING, QUEUED, BookingState
from bookables.core.spans import Span
from bookables.db import db, fetch_one
from bookables.errors import Conflict, NotFound
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop, Power
from bookables.models.hardware import Resource
from bookables.models.people import User
from bookables.models.rules import Rule
from bookables.services.base import permissions

_TO_BOOK = permissions.DESKTOP_BY_ID.options(
    joinedload(Desktop.owner).joinedload(User.groups),
    joinedload(Desktop.resource).joinedload(Resource.share_list),
)
_IN_FULL = (
    select(Booking)
    .filter_by(id=bindparam("id"))
    .options(*map(joinedload, (Booking.desktop, Booking.owner, Booking.resource, Booking.seats)))
    .options(joinedload(Booking.rule).lazyload(Rule.share_list))
)


def visible(actor: User) -> Select[Booking]:
    """Selects the bookings that the actor may see."""
    query = select(Booking).where(permissions.visible_to(actor, Booking.owner_id))
    return query.options(*map(joinedload, (Booking.desktop, Booking.resource, Booking.owner)))


def get_booking(actor: User, booking_id: int) -> Booking:
    if booking := db.session.scalar(visible(actor).where(Booking.id == booking_id)):
        return booking
    raise NotFound(_("There is no such booking."))


def within(actor: User, owner_id: int, window: Span) -> Sequence[Booking]:
    """Returns one person's bookings in the window, except cancelled and missed ones."""
    query = visible(actor).where(
        Booking.owner_id == owner_id,
        Booking.ends_at > window.start,
        Booking.starts_at < window.end,
        Booking.state.in_((*HOLDING, *QUEUED, BookingState.FINISHED)),
    )
    return db.session.scalars(query.order_by(Booking.starts_at)).all()


def is_tentative(booking: Booking) -> bool:
    """Whether the booking has a seat, at a time that the site may still change."""
    return booking.floats and booking.state is BookingState.CONFIRMED


def bookable(actor: User, desktop_id: int) -> Desktop:
    """Returns a desktop that the actor may book, with all that booking it needs loaded."""
    desktop = permissions.require_visible(actor, fetch_one(_TO_BOOK, id=desktop_id))
    if desktop.power is Power.MISSING:
        raise Conflict(
            _(
                "The virtual machine of %(desktop)s no longer exists on its node.",
                desktop=desktop.name,
            )
        )
    return desktop


def reloaded(booking: Booking) -> Booking:
    """Reads a booking again after a commit, in one query where lazy loading would take seven."""
    (key,) = inspect(booking).identity or ()
    return fetch_one(_IN_FULL, id=key) or booking
