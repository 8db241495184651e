"""Decides who may see and change what.

An actor of None stands for a command run on the server, which may do everything.
"""

from datetime import datetime

from sqlalchemy import ColumnElement, Select, bindparam, select, true
from sqlalchemy.orm import InstrumentedAttribute

from bookables import clock
from bookables.core.i18n import _
from bookables.core.sharing import Role, best_share
from bookables.db import db, fetch_one
from bookables.errors import Forbidden, NotFound
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.models.shares import ShareList

DESKTOP_BY_ID = select(Desktop).filter_by(id=bindparam("id"), deleted_at=None)


def require_admin(actor: User | None) -> None:
    if actor is not None and not actor.is_admin:
        raise Forbidden(_("Only an admin can do that."))


def require_staff(actor: User) -> None:
    if actor.role not in (Role.ADMIN, Role.MANAGER):
        raise Forbidden(_("Only an admin or a manager can do that."))


def visible_to(actor: User, owner_id: InstrumentedAttribute[int | None]) -> ColumnElement[bool]:
    """Returns a condition that selects the rows which the actor may see, by their owner.

    Everyone sees their own rows, and an admin sees all. A manager also sees the rows of the people
    in their category, except admins.
    """
    if actor.is_admin:
        return true()
    own = owner_id == actor.id
    if actor.role is not Role.MANAGER:
        return own
    managed = select(User.id).where(User.category_id == actor.category_id, User.role != Role.ADMIN)
    return own | owner_id.in_(managed)


def may_enter_guest(actor: User, desktop: Desktop) -> bool:
    """Says whether the actor may get into the desktop's guest. A manager may not."""
    return actor.is_admin or actor.id == desktop.owner_id


def is_shared_with(share_list: ShareList, user: User, at: datetime | None = None) -> bool:
    """Says whether the list includes the user. With `at`, shares that expired later count too."""
    return best_share(share_list.shares, user.person, at or clock.now()) is not None


def visible_desktops(actor: User) -> Select[Desktop]:
    allowed = visible_to(actor, Desktop.owner_id)
    return select(Desktop).where(allowed, Desktop.deleted_at.is_(None))


def get_desktop(actor: User, desktop_id: int) -> Desktop:
    """Returns the desktop. Raises `NotFound` if it is deleted or the actor may not see it."""
    return require_visible(actor, fetch_one(DESKTOP_BY_ID, id=desktop_id))


def require_visible(actor: User, desktop: Desktop | None) -> Desktop:
    """Returns the desktop. Raises `NotFound` if it is None or the actor may not see it."""
    if desktop and (
        desktop.owner_id == actor.id
        or db.session.scalar(visible_desktops(actor).where(Desktop.id == desktop.id))
    ):
        return desktop
    raise NotFound(_("There is no such desktop."))
