"""Decides who may reach a desktop's guest. Every way in asks this, and asks again while in use."""

from dataclasses import dataclass, field
from typing import Protocol

from bookables.core.guests import account_name
from bookables.core.i18n import _
from bookables.core.web_apps import WebApp
from bookables.errors import Conflict, Forbidden
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.services.desktops import consoles
from bookables.services.people import credentials
from bookables.services.storage import host_specs
from bookables.services.storage.guest_secrets import GuestSecrets, secrets_of
from hypervisor.model import HostConfig


class Visitor(Protocol):
    """Someone who has proved who they are. Equal proofs must compare and hash as equal."""

    def user(self) -> User | None:
        """Returns the person, or None once the proof no longer holds, as after signing out."""

    def __hash__(self) -> int: ...


@dataclass(frozen=True)
class SignedIn:
    """A visitor whose browser is signed in to the site."""

    secret: str = field(repr=False)

    def user(self) -> User | None:
        return credentials.user_of_session(self.secret)


@dataclass(frozen=True)
class Guest:
    """A running guest that someone may reach. It holds no rows, so any thread can use it."""

    desktop_id: int
    name: str
    host: HostConfig
    uuid: str
    vnc_port: int | None
    # The owner's account in the guest.
    account: str
    secrets: GuestSecrets | None
    # Whether the visitor has access only as the teacher of the class that the desktop is in.
    as_teacher: bool
    apps: list[WebApp]


def require_user(visitor: Visitor) -> User:
    if user := visitor.user():
        return user
    raise Forbidden(_("Sign in first."))


def get_guest(actor: User, desktop_id: int, *, teachers: bool = False) -> Guest:
    """Returns the desktop's guest if it is running, and the actor is its owner or an admin.

    With `teachers`, its teacher is let in too, during the class's sessions.
    """
    desktop = (consoles.get_screen if teachers else consoles.get_desktop)(actor, desktop_id)
    if desktop.power.is_off:
        raise Conflict(_("The desktop is off."))
    return guest_of(desktop, as_teacher=not consoles.may_open(actor, desktop))


def guest_of(desktop: Desktop, *, as_teacher: bool = False) -> Guest:
    """Describes the guest. The caller must have checked that it may be reached."""
    return Guest(
        desktop_id=desktop.id,
        name=desktop.name,
        host=host_specs.config_of(desktop.node),
        uuid=desktop.uuid,
        vnc_port=desktop.guest_vnc_port,
        account=account_name(desktop.owner.username),
        secrets=secrets_of(desktop),
        as_teacher=as_teacher,
        apps=apps_of(desktop),
    )


def apps_of(desktop: Desktop) -> list[WebApp]:
    """Returns the web apps that its template lists now. An adopted domain has no template."""
    return desktop.template.web_apps if desktop.template else []
