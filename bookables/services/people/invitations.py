"""Lists the people who cannot sign in yet, and invites them to choose a password."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Select, case, delete, func, or_, select, true

from bookables.core.i18n import _
from bookables.core.messages import Message
from bookables.db import db, fetch_all, fetch_rows, let_others_write, mentions, writing
from bookables.errors import Conflict
from bookables.models.deliveries import Delivery, DeliveryState
from bookables.models.password_links import LinkKind, PasswordLink
from bookables.models.people import Category, Group, User
from bookables.services.base import events, outbox, permissions
from bookables.services.people import campus_servers, languages, password_links, users

MOST_AT_ONCE = 5000
_PEOPLE_PER_PART = 100


class InvitationState(StrEnum):
    NOT_INVITED = "not_invited"
    # Its mail is waiting to be sent.
    PENDING = "pending"
    INVITED = "invited"
    # Its time is up, or whoever downloaded its link may no longer manage the person.
    EXPIRED = "expired"
    # Its mail could not be sent.
    FAILED = "failed"


@dataclass(frozen=True)
class Selection:
    """Which of the people who cannot sign in yet are meant. An empty field chooses all."""

    q: str = ""
    category: str = ""
    group: str = ""
    state: str = ""
    usernames: Sequence[str] = ()
    without_address: bool = False
    # Whether to invite those too whose invitation still works. That invitation then stops working.
    again: bool = False


@dataclass(frozen=True)
class Link:
    """An invitation that is to be passed on by hand."""

    username: str
    name: str
    email: str
    url: str
    expires_at: datetime


SEARCHED = (User.username, User.name, User.email)
FILTERS: dict[str, Callable[[Any], ColumnElement[bool]]] = {
    "category": lambda name: Category.name == name,
    "group": lambda name: User.groups.any(Group.name == name),
    "state": lambda wanted: state() == wanted,
    "usernames": lambda names: User.username.in_(map(users.normalize_username, names)),
    "without_address": lambda _wanted: User.email == "",
}


def state() -> ColumnElement[str]:
    """Returns the `InvitationState` of a row of `waiting`."""
    unsent = Delivery.state.in_((DeliveryState.FAILED, DeliveryState.SKIPPED))
    return case(
        (PasswordLink.id.is_(None), InvitationState.NOT_INVITED.value),
        (unsent, InvitationState.FAILED.value),
        (~password_links.in_force(), InvitationState.EXPIRED.value),
        (Delivery.state == DeliveryState.PENDING, InvitationState.PENDING.value),
        else_=InvitationState.INVITED.value,
    )


def waiting(actor: User | None, selection: Selection | None = None) -> Select[Any]:
    """Returns a query for the people who have no way to sign in, and whom the actor may manage."""
    invitation = (
        (PasswordLink.user_id == User.id)
        & (PasswordLink.kind == LinkKind.INVITATION)
        & (PasswordLink.email == User.email)
    )
    query: Select[Any] = (
        select(User.id)
        .add_columns(User.username, User.name, User.email, Category.name.label("category"))
        .add_columns(state().label("state"), PasswordLink.created_at.label("invited_at"))
        .add_columns(PasswordLink.expires_at, User.last_language)
        .select_from(User)
        .join(User.category)
        .outerjoin(PasswordLink, invitation)
        .outerjoin(Delivery, Delivery.id == PasswordLink.delivery_id)
        .where(password_links.LOCAL, User.password_hash.is_(None))
    )
    if actor is not None:
        permissions.require_staff(actor)
        query = query.where(users.managed_by(actor))
    if selection is None:
        return query
    for word in selection.q.split()[:10]:
        query = query.where(or_(*(mentions(column, word) for column in SEARCHED)))
    chosen = {key: value for key in FILTERS if (value := getattr(selection, key))}
    return query.where(*(FILTERS[key](value) for key, value in chosen.items()))


def of(actor: User, user: User) -> Any:
    """Returns the user's row of `waiting`, or None if they have none."""
    return next(iter(fetch_rows(waiting(actor).where(User.id == user.id))), None)


def count(actor: User | None, selection: Selection) -> int:
    """Returns how many people the selection would invite."""
    return fetch_all(select(func.count()).select_from(_due(actor, selection).subquery()))[0]


def send(actor: User | None, selection: Selection, language: str) -> list[str]:
    """Queues a mail for each chosen person who has an address, and returns their usernames."""
    if not outbox.mail_is_on():
        raise Conflict(_("This site sends no e-mail. Download the links instead."))
    return [link.username for link in _invite(actor, selection, language, None)]


def make_links(actor: User | None, selection: Selection, language: str, url: str) -> list[Link]:
    """Returns a link for each chosen person, and mails nothing.

    `url` is the site's address, for a site that has none in its e-mail settings.
    """
    if not (site_url := campus_servers.load(campus_servers.Mail).site_url or url):
        raise Conflict("The site's address is not set. Give it with --site-url.")
    return _invite(actor, selection, language, site_url)


def _due(actor: User | None, selection: Selection) -> Select[Any]:
    query = waiting(actor, selection)
    standing = (InvitationState.PENDING.value, InvitationState.INVITED.value)
    return query if selection.again else query.where(state().not_in(standing))


def _invite(
    actor: User | None, selection: Selection, language: str, site_url: str | None
) -> list[Link]:
    """Invites the chosen people, by mail unless there is a `site_url` to make their links with."""
    languages.check(language)
    reachable = true() if site_url else User.email != ""
    query = _due(actor, selection).where(reachable).order_by(User.username)
    ids = [row.id for row in fetch_rows(query.limit(MOST_AT_ONCE))]
    links = []
    with writing(in_parts=True):
        for first in range(0, len(ids), _PEOPLE_PER_PART):
            let_others_write()
            # They are read again, since one may have got a password or an invitation meanwhile.
            part = User.id.in_(ids[first : first + _PEOPLE_PER_PART])
            due = [row.id for row in fetch_rows(_due(actor, selection).where(reachable, part))]
            db.session.execute(delete(PasswordLink).where(PasswordLink.user_id.in_(due)))
            people = select(User).where(User.id.in_(due))
            for user in fetch_all(people.order_by(User.username)):
                user.last_language = language
                links.append(_invite_one(actor, user, site_url))
    return links


def _invite_one(actor: User | None, user: User, site_url: str | None) -> Link:
    link, url = password_links.add(user, LinkKind.INVITATION, by_mail=site_url is None), ""
    if site_url is not None:
        link.given_to, url = actor, password_links.new_url(link, site_url)
    key = "people_event.invitation_taken" if url else "people_event.invited"
    events.log(actor, Message(key, username=user.username), about=user)
    return Link(user.username, user.name, user.email, url, link.expires_at)
