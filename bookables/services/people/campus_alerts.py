"""Tells admins of trouble with an identity provider, without repeating it at every sign-in."""

from datetime import timedelta

from sqlalchemy import select

from bookables import clock
from bookables.core.messages import Message
from bookables.core.sharing import Role
from bookables.db import db
from bookables.models.notices_and_events import Notice
from bookables.models.people import Identity, User
from bookables.services.base import events

GROUPS_LEFT_OUT_INTERVAL = timedelta(days=7)
OPEN_TO_ALL_INTERVAL = timedelta(days=90)


def groups_left_out(username: str, identity: Identity | None) -> None:
    if identity:
        username = identity.user.username
        kept = Message("campus_event.groups_left_out", username=username)
        events.log(None, kept, about=identity.user)
    message = Message("campus.groups_left_out", username=username)
    _tell_admins("groups_left_out", message, GROUPS_LEFT_OUT_INTERVAL)


def open_to_all(protocol: str) -> None:
    message = Message("campus.open_to_all", protocol=protocol)
    page = "saml" if protocol == "SAML" else "oidc"
    _tell_admins(f"{page}_open_to_all", message, OPEN_TO_ALL_INTERVAL, f"/admin/settings/{page}")


def _tell_admins(kind: str, message: Message, interval: timedelta, path: str | None = None) -> None:
    """Sends the alert, unless one of its kind was sent within the interval."""
    recent = select(Notice.id).where(
        Notice.user_id.in_(select(User.id).filter_by(role=Role.ADMIN)),
        Notice.kind == kind,
        Notice.created_at > clock.now() - interval,
    )
    if db.session.scalar(recent.limit(1)) is None:
        events.notify_admins(kind, message, path=path)
