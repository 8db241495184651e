"""For `before_request`, on blueprints all of whose pages are closed to most people."""

from bookables.services import access
from bookables.web.security import actor


def admins_only() -> None:
    access.require_admin(actor())


def staff_only() -> None:
    access.require_staff(actor())
