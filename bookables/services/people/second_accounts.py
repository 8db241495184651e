"""Gives a person the accounts that were set aside for them, under any of their usernames.

A roster can list someone under one name after they have signed in under another. They then have
two accounts until their next sign-in.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from sqlalchemy import func, select

from bookables.core.messages import Message
from bookables.core.sharing import Role
from bookables.db import Base, db, fetch_all, require_writing
from bookables.models.people import Identity, User
from bookables.services.base import events
from bookables.services.people import usernames, users

# Returns the block in which a user's role, category or groups are to be changed.
Regrouping = Callable[[User], AbstractContextManager[object]]
# Rows in these tables do not make an account worth keeping. A row in any other does.
_BOOKKEEPING = frozenset(
    {"deliveries", "events", "identities", "memberships", "notices", "password_links", "sign_ins"}
)


def hand_over(user: User) -> None:
    """Readies an account that was set aside to be linked to its person."""
    require_writing()
    user.awaits_identity, user.password_hash = False, None
    # Whoever used the account's password until now may be a different person.
    users.revoke_access(user)
    events.log(None, Message("people_event.linked", username=user.username), about=user)


def fold(identity: Identity, second: User, regrouping: Regrouping) -> Identity:
    """Leaves the person with one account if either is unused, and returns its identity.

    If both are in use, the linked one gets the other's groups, and the admins are told.
    """
    require_writing()
    kept, spare = identity.user, second
    second.awaits_identity = False
    if _is_in_use(second):
        if kept.is_admin or _is_in_use(kept):
            _inherit(kept, second, regrouping)
            both = Message("campus.two_accounts", username=kept.username, other=second.username)
            events.notify_admins("two_accounts", both, path=f"/admin/people/{second.id}")
            return identity
        kept, spare = second, kept
        hand_over(kept)
        identity = _moved(identity, kept)
    _inherit(kept, spare, regrouping)
    event = Message("campus_event.folded", username=kept.username, other=spare.username)
    events.log(None, event, about=kept)
    # An account is never deleted. Its name is freed, so that it leads to the one that is kept.
    spare.username = usernames.first_free(_retired(spare.username))
    spare.active, spare.groups, spare.password_hash = False, [], None
    users.revoke_access(spare)
    return identity


def likely_usernames(user: User) -> Sequence[str]:
    """Returns the usernames of the other accounts that may be the same person's."""
    others = user.identity.other_usernames if user.identity else ()
    names = [user.username, *(other.username for other in others)]
    same_name = User.username.in_([*names, *map(_retired, names)])
    same_address = (User.email != "") & (func.lower(User.email) == func.lower(user.email))
    return fetch_all(select(User.username).where(User.id != user.id, same_name | same_address))


def _retired(username: str) -> str:
    return f"{username[:70]}.old"


def _is_in_use(user: User) -> bool:
    columns = (
        key.parent
        for table in Base.metadata.tables.values()
        if table.name not in _BOOKKEEPING
        for key in table.foreign_keys
        if key.target_fullname == "users.id"
    )
    return any(db.session.scalar(select(c).where(c == user.id).limit(1)) for c in columns)


def _moved(identity: Identity, user: User) -> Identity:
    copied = ("issuer", "subject", "granted", "domain", "groups")
    moved = Identity(**{name: getattr(identity, name) for name in copied})
    identity.user.identity = None
    # The old row must go first, since only one may have this subject.
    db.session.flush()
    user.identity = moved
    db.session.flush()
    return moved


def _inherit(kept: User, other: User, regrouping: Regrouping) -> None:
    """Gives one account the other's groups, and its role and category if it has only defaults."""
    has_default = kept.category.name == users.DEFAULT_CATEGORY
    draft = users.UserDraft(
        kept.username,
        role=other.role if kept.role is Role.USER else None,
        category=other.category.name if has_default else None,
        groups=[group.name for group in (*kept.groups, *other.groups)],
    )
    with regrouping(kept):
        users.save_user(None, draft)
