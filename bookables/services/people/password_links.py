"""Makes and checks the single-use links with which people choose a password."""

import secrets
from datetime import timedelta

from sqlalchemy import ColumnElement, or_, select

from bookables import clock
from bookables.core.i18n import _
from bookables.db import db, fetch_all, require_writing, stop_reading, writing
from bookables.errors import NotFound
from bookables.models.password_links import LinkKind, PasswordLink
from bookables.models.people import User
from bookables.services.base import outbox
from bookables.services.people import credentials, users

PATH = "/password/choose"
LIFETIMES = {LinkKind.INVITATION: timedelta(days=14), LinkKind.PASSWORD_RESET: timedelta(hours=1)}
# These are the people who may have a password here. Those of the campus never get a link.
LOCAL = User.active & ~User.awaits_identity & ~User.identity.has()


def add(user: User, kind: LinkKind, *, by_mail: bool) -> PasswordLink:
    """Adds a link that has no secret yet, and queues its mail if it is to have one."""
    require_writing()
    now = clock.now()
    link = PasswordLink(
        user=user, kind=kind, email=user.email, created_at=now, expires_at=now + LIFETIMES[kind]
    )
    if by_mail:
        link.delivery = outbox.add(kind, user_id=user.id)
    db.session.add(link)
    return link


def new_url(link: PasswordLink, site_url: str) -> str:
    """Gives the link a new secret, and returns the address that holds it."""
    require_writing()
    # Mail programs leave a final "-" or "_" out of a link, so the secret has neither.
    secret = secrets.token_hex(20)
    link.digest = credentials.digest(secret)
    return f"{site_url.rstrip('/')}{PATH}/{secret}"


def works(link: PasswordLink) -> bool:
    """Returns whether the link may be used now."""
    query = select(PasswordLink.id).filter_by(id=link.id).join(PasswordLink.user)
    return bool(db.session.scalar(query.where(LOCAL, PasswordLink.email == User.email, in_force())))


def in_force() -> ColumnElement[bool]:
    """Returns the condition that a link, joined to its person, has not run out.

    A downloaded link is as good as a password to whoever downloaded it. So it also runs out when
    they may no longer manage that person.
    """
    holder_id = PasswordLink.given_to_id
    holders = fetch_all(select(User).where(User.active, User.id.in_(select(holder_id))))
    trusted = ((holder_id == holder.id) & users.managed_by(holder) for holder in holders)
    return (PasswordLink.expires_at > clock.now()) & or_(holder_id.is_(None), *trusted)


def get(secret: str) -> PasswordLink:
    """Returns the link with this secret, without using it up. Raises `NotFound` unless it works."""
    link = db.session.scalar(select(PasswordLink).filter_by(digest=credentials.digest(secret)))
    if link is None or not works(link):
        raise NotFound(_("This link no longer works"))
    return link


def choose_password(secret: str, password: str) -> User:
    """Sets the password of the link's person, which ends all of their links."""
    # Hashing is slow, so only someone with a working link gets that far.
    get(secret)
    stop_reading()
    password_hash = credentials.hash_password(password)
    with writing():
        user = get(secret).user
        credentials.set_password(user, user, password_hash)
        return user
