"""Keeps the accounts of people who sign in through LDAP, OpenID Connect or SAML.

Group mappings turn their directory groups into a role, a category and groups on the site.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import Select, delete, select
from sqlalchemy.orm import joinedload

from bookables.core import group_names, max_lengths
from bookables.core.i18n import _, translate
from bookables.core.messages import Message
from bookables.core.sharing import Role
from bookables.core.text import is_plain, text_problem
from bookables.db import db, fetch_all, writing
from bookables.errors import Conflict, Forbidden, NotFound, raise_if_invalid
from bookables.models.people import Category, Group, GroupMapping, Identity, SignIn, User
from bookables.services.base import events, permissions
from bookables.services.people import (
    campus_alerts,
    campus_servers,
    second_accounts,
    usernames,
    users,
)
from bookables.services.people.campus_limits import Limits
from bookables.services.people.second_accounts import Regrouping

log = logging.getLogger(__name__)

_ROLES_HIGHEST_FIRST = (Role.ADMIN, Role.MANAGER, Role.TEACHER, Role.USER)


@dataclass(frozen=True)
class CampusPerson:
    """What the directory or an identity provider says about a person."""

    issuer: str
    # This is the issuer's id for the person. It never changes, and is never given to anyone else.
    subject: str
    username: str
    name: str = ""
    email: str = ""
    # These are None if the provider said that it left them out.
    groups: Sequence[str] | None = ()
    # This is the domain that the provider vouches for, if there is one.
    domain: str = ""
    other_usernames: Sequence[str] = ()
    # A SAML provider can send several ids. An account that was made under any of them is found.
    other_subjects: Sequence[str] = ()

    @property
    def exact_usernames(self) -> list[str]:
        """The names that need no shortening or cleaning, which could make them someone else's."""
        names = map(users.normalize_username, (self.username, *self.other_usernames))
        return [name for name in dict.fromkeys(names) if name == usernames.cleaned(name)]


def is_sign_in_enabled() -> bool:
    """Returns whether sign-in through LDAP, OpenID Connect or SAML is turned on."""
    kinds = campus_servers.Ldap, campus_servers.Oidc, campus_servers.Saml
    return any(campus_servers.load(kind).enabled for kind in kinds)


def is_outsider(user: User) -> bool:
    """Returns whether the limits of the user's identity provider keep them out.

    It goes by what the provider said of them at their last sign-in, even a refused one.
    """
    identity = user.identity
    for kind in (campus_servers.Oidc, campus_servers.Saml):
        if identity and identity.protocol == kind.title:
            limits = campus_servers.load(kind).limits
            return limits.are_set and limits.refusal(identity.domain, identity.groups) is not None
    return False


def sync_account(
    person: CampusPerson, regrouping: Regrouping, limits: Limits | None = None
) -> User:
    """Returns the account of a person whom the campus has signed in, after updating it.

    At their first sign-in, an account is created or an existing one is linked. `limits` are those
    of the identity provider. Sign-ins call this through `changes.campus_sign_in`, which looks
    after the person's bookings.
    """
    if text_problem(person.subject, max_lengths.EXTERNAL_NAME):
        raise Forbidden(_("The campus gave no usable id for you. Ask an admin."))
    with writing():
        identity = _identity_of(person)
        if identity:
            _remember(identity, person)
        # Where the provider left the groups out, those that it last named still count.
        groups = identity.groups if identity else person.groups
        if person.groups is None and ((limits and limits.groups) or _has_mappings()):
            campus_alerts.groups_left_out(_username(person), identity)
        refusal = limits.refusal(person.domain, groups) if limits else None
        if refusal is None:
            if identity is None and limits and not limits.are_set:
                campus_alerts.open_to_all(limits.protocol)
            return _update(identity or _new_identity(person), person, regrouping)
        if identity:
            db.session.execute(delete(SignIn).filter_by(user_id=identity.user_id))
    log.warning("Refused %r, whose domain is %r: %s", person.username, person.domain, refusal)
    # This is raised outside the block, so that the alert and the signing out are saved.
    raise Forbidden(translate(refusal))


def set_awaits_identity(actor: User, user_id: int, expected: bool) -> None:
    """Sets whether the next campus sign-in with the user's username is linked to their account.

    Turning this off also removes an existing link, and signs the user out.
    """
    with writing():
        permissions.require_admin(actor)
        user = users.get_visible(actor, user_id)
        if expected and (user.is_admin or user.identity):
            raise Conflict(_("That is only for a local account that is not an admin's."))
        if not expected and user.identity:
            if user is actor:
                raise Conflict(_("You would be locked out. Ask another admin."))
            user.identity = None
            db.session.execute(delete(SignIn).filter_by(user_id=user.id))
            events.log(actor, Message("people_event.unlinked", username=user.username), about=user)
        if changes := events.assign(user, {"awaits_identity": expected}):
            events.log(
                actor,
                Message("people_event.changed", username=user.username),
                changes=changes,
                about=user,
            )


def mappings(actor: User) -> Select[GroupMapping]:
    permissions.require_admin(actor)
    related = map(joinedload, (GroupMapping.category, GroupMapping.group))
    return select(GroupMapping).options(*related)


def add_mapping(
    actor: User, directory_group: str, role: Role | None = None, category: str = "", group: str = ""
) -> GroupMapping:
    with writing():
        permissions.require_admin(actor)
        problems = {
            "directory_group": text_problem(directory_group, max_lengths.DIRECTORY_GROUP),
            "role": None if role or category or group else _("Give a role, a category or a group."),
            "category": category and text_problem(category, max_lengths.NAME),
            "group": group and text_problem(group, max_lengths.NAME),
        }
        raise_if_invalid(problems)
        mapping = GroupMapping(directory_group=directory_group.strip(), role=role)
        mapping.category = users.get_or_create_named(Category, category) if category else None
        mapping.group = users.get_or_create_named(Group, group) if group else None
        db.session.add(mapping)
        given = {"role": role, "category": category, "group": group}
        changes = {key: [None, value] for key, value in given.items() if value}
        events.log(
            actor, Message("people_event.mapping_added", group=directory_group), changes=changes
        )
        return mapping


def remove_mapping(actor: User, mapping_id: int) -> None:
    with writing():
        mapping = db.session.scalar(mappings(actor).where(GroupMapping.id == mapping_id))
        if mapping is None:
            raise NotFound(_("There is no such mapping."))
        events.log(actor, Message("people_event.mapping_removed", group=mapping.directory_group))
        db.session.delete(mapping)


def matching_mappings(groups: Iterable[str]) -> list[GroupMapping]:
    """Returns the mappings that apply to these directory groups, oldest first."""
    names = group_names.names_of(groups)
    known = fetch_all(select(GroupMapping).order_by(GroupMapping.id))
    return [each for each in known if group_names.comparable(each.directory_group) in names]


def _has_mappings() -> bool:
    return db.session.scalar(select(GroupMapping.id).limit(1)) is not None


def _identity_of(person: CampusPerson) -> Identity | None:
    for subject in (person.subject, *filter(is_plain, person.other_subjects)):
        query = select(Identity).filter_by(issuer=person.issuer, subject=subject)
        if identity := db.session.scalar(query):
            return identity
    return None


def _remember(identity: Identity, person: CampusPerson) -> None:
    is_usable = not text_problem(person.domain, max_lengths.EXTERNAL_NAME)
    identity.domain = person.domain if is_usable else ""
    if person.groups is not None:
        identity.groups = list(person.groups)


def _new_identity(person: CampusPerson) -> Identity:
    identity = Identity(issuer=person.issuer, subject=person.subject, granted={})
    _remember(identity, person)
    _account_for(person).identity = identity
    db.session.flush()
    return identity


def _update(identity: Identity, person: CampusPerson, regrouping: Regrouping) -> User:
    if not identity.user.active:
        raise Forbidden(_("Your account here is deactivated. Ask an admin."))
    for second in _waiting_accounts(person):
        if second.active:
            identity = second_accounts.fold(identity, second, regrouping)
    user = identity.user
    changes = events.assign(user, _details(user, person))
    if person.groups is not None:
        changes |= _apply_mappings(identity, person.groups, regrouping)
    usernames.set_others(identity, person.exact_usernames)
    if changes:
        event = Message("people_event.changed_by_campus", username=user.username)
        events.log(None, event, changes=changes, about=user)
    return user


def _waiting_accounts(person: CampusPerson) -> list[User]:
    """Returns the accounts that are set aside under any of the person's names, active first."""
    found = filter(None, map(users.find_user, person.exact_usernames))
    waiting = [u for u in found if u.awaits_identity and not (u.identity or u.is_admin)]
    return sorted(waiting, key=lambda user: not user.active)


def _account_for(person: CampusPerson) -> User:
    """Returns the account that waits for this person's first sign-in, or creates a new one."""
    if waiting := _waiting_accounts(person):
        second_accounts.hand_over(waiting[0])
        return waiting[0]
    wanted = _username(person)
    free = usernames.first_free(wanted, *person.exact_usernames)
    user = User(username=free, category=users.get_or_create_named(Category, users.DEFAULT_CATEGORY))
    db.session.add(user)
    db.session.flush()
    events.log(None, Message("people_event.created_by_campus", username=free), about=user)
    if free != wanted:
        events.notify_admins("namesake", Message("people.namesake", wanted=wanted, username=free))
    return user


def _username(person: CampusPerson) -> str:
    return usernames.cleaned(person.username)


def _details(user: User, person: CampusPerson) -> dict[str, str]:
    """Returns the values to update. One that is missing or unusable is left out, and so kept."""
    details = {}
    if (name := " ".join(person.name.split())[:120]) and is_plain(name):
        details["name"] = name
    if users.is_email_address(person.email) and len(person.email) <= 254:
        details["email"] = person.email
    # A directory lists a person's names in no fixed order, so any one of them is kept.
    is_renamed = person.username and user.username not in person.exact_usernames
    if is_renamed and usernames.is_free(_username(person)):
        details["username"] = _username(person)
    return details


def _apply_mappings(
    identity: Identity, directory_groups: Sequence[str], regrouping: Regrouping
) -> events.Changes:
    """Gives the user the role, category and groups from the mappings that match now.

    What earlier mappings gave is taken back. Groups that the user was given by hand are kept, and
    so are a role and a category that no mapping sets.
    """
    user, before, matched = identity.user, identity.granted, matching_mappings(directory_groups)
    role = min((m.role for m in matched if m.role), key=_ROLES_HIGHEST_FIRST.index, default=None)
    category = next((m.category for m in matched if m.category), None)
    groups = {m.group for m in matched if m.group}
    identity.granted = {
        "role": role,
        "category": category.id if category else None,
        "groups": sorted(group.id for group in groups),
    }
    if role is None and user.role == before.get("role"):
        role = Role.USER
    if category is None and user.category_id == before.get("category"):
        category = users.get_or_create_named(Category, users.DEFAULT_CATEGORY)
    groups |= {group for group in user.groups if group.id not in before.get("groups", [])}
    role, category = role or user.role, category or user.category
    if (role, category, groups) == (user.role, user.category, set(user.groups)):
        return {}
    with regrouping(user):
        changes = events.assign(user, {"role": role})
        if category is not user.category:
            changes["category"] = [user.category.name, category.name]
            user.category = category
        if groups != set(user.groups):
            changes["groups"] = [sorted(g.name for g in some) for some in (user.groups, groups)]
            user.groups = list(groups)
    return changes
