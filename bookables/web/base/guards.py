"""Checks of rights for a whole blueprint of pages, to pass to its `before_request`."""

from bookables.services.base import permissions
from bookables.web.base.security import actor


def admins_only() -> None:
    permissions.require_admin(actor())


def staff_only() -> None:
    permissions.require_staff(actor())
