"""Decides who may open a desktop's console."""

from bookables.core.i18n import _
from bookables.errors import Forbidden
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.services.base import permissions
from bookables.services.desktops import visitors


def may_open(actor: User, desktop: Desktop) -> bool:
    return permissions.may_enter_guest(actor, desktop)


def get_desktop(actor: User, desktop_id: int) -> Desktop:
    """Returns the desktop, if the actor is its owner or an admin."""
    desktop = permissions.get_desktop(actor, desktop_id)
    if not may_open(actor, desktop):
        raise Forbidden(_("Only its owner and admins can open a desktop's console."))
    return desktop


def get_screen(actor: User, desktop_id: int) -> Desktop:
    """Returns the desktop, if the actor is its owner, an admin, or its teacher during a class."""
    return visitors.in_class_of(actor, desktop_id) or get_desktop(actor, desktop_id)
