"""Deactivates and reactivates users. History keeps their name, unless they are also erased."""

from sqlalchemy import select

from bookables import clock
from bookables.core.i18n import _, translate
from bookables.core.lifecycle import HOLDING, QUEUED
from bookables.core.messages import Message
from bookables.db import fetch_all
from bookables.errors import Conflict
from bookables.models.bookings import Booking
from bookables.models.people import User
from bookables.services.base import events
from bookables.services.bookings import transitions
from bookables.services.changes.site_changes import site_change
from bookables.services.classes import class_changes
from bookables.services.people import users


def set_active(actor: User, user_id: int, active: bool) -> None:
    """Deactivating ends the person's sign-ins, tokens and bookings. Their desktops are kept.

    A class that they teach passes to a co-teacher, or else its dates are released.
    """
    with site_change(actor):
        user = users.get_visible(actor, user_id)
        users.require_managing(actor, user)
        if user is actor and not active:
            raise Conflict(_("You cannot deactivate yourself. Ask another admin."))
        if not active and users.is_last_admin(user):
            raise Conflict(translate(users.LAST_ADMIN))
        if events.assign(user, {"active": active}):
            key = "people_event.reactivated" if active else "people_event.deactivated"
            events.log(actor, Message(key, username=user.username), about=user)
        if active:
            return
        users.revoke_access(user)
        queued = Booking.state.in_(QUEUED) & (Booking.ends_at > clock.now())
        own = select(Booking).filter_by(owner_id=user.id).where(Booking.state.in_(HOLDING) | queued)
        class_changes.remove_teacher(actor, user)
        for booking in fetch_all(own.order_by(Booking.starts_at)):
            if booking.is_open or booking.state in QUEUED:
                transitions.end(actor, booking, Message("cause.account_deactivated"))
