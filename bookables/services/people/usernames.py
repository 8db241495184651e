"""Chooses usernames for people from the campus, and keeps the other names that they have there."""

import itertools
import re
from collections.abc import Collection

from sqlalchemy import delete, select

from bookables.db import db, fetch_rows, require_writing
from bookables.models.people import Identity, OtherUsername, User
from bookables.services.people import users


def cleaned(name: str) -> str:
    """Returns the valid username that is nearest to the name."""
    allowed = re.sub(r"[^\w.@+-]+", "-", users.normalize_username(name))
    return allowed.lstrip(".@+-")[:80] or "person"


def first_free(wanted: str, *others: str) -> str:
    """Returns the first of the names that nobody has, or else the first with a number after it."""
    numbered = (f"{wanted[:70]}.{number}" for number in itertools.count(2))
    names = itertools.chain([wanted], others, numbered)
    return next(name for name in names if is_free(name))


def is_free(username: str) -> bool:
    """Returns whether no account has the name. An erased account still holds its own."""
    return db.session.scalar(select(User.id).filter_by(username=username)) is None


def set_others(identity: Identity, names: Collection[str]) -> None:
    """Records the person's names. One that the directory has taken from someone else moves."""
    require_writing()
    wanted = set(names) - {identity.user.username}
    known = {other.username: other for other in identity.other_usernames}
    given_away = OtherUsername.username.in_(names) & (OtherUsername.user_id != identity.user_id)
    db.session.execute(delete(OtherUsername).where(given_away))
    identity.other_usernames = [known.get(n) or OtherUsername(username=n) for n in sorted(wanted)]


def of_accounts(names: Collection[str] | None = None) -> dict[str, str]:
    """Returns the account's username for each name that is only someone's other username."""
    query = (
        select(OtherUsername.username, User.username)
        .join(User, User.id == OtherUsername.user_id)
        .where(OtherUsername.username.not_in(select(User.username).correlate(None)))
    )
    return {other: own for other, own in fetch_rows(query) if names is None or other in names}
