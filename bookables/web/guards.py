"""For `before_request`, on blueprints all of whose pages are closed to most people."""

from bookables.services.base import permissions
from bookables.web.security import actor


def admins_only() -> None:
    permissions.require_admin(actor())


def staff_only() -> None:
    permissions.require_staff(actor())
