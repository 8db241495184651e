"""Tells whose SSH key a client holds, from the keys under My account."""

from dataclasses import dataclass

from sqlalchemy import bindparam, select
from sqlalchemy.orm import undefer

from bookables.core.guests import fingerprint
from bookables.core.text import is_plain
from bookables.db import fetch_one
from bookables.models.people import User
from bookables.services.people import campus_accounts

_ACTIVE = (
    select(User)
    .where(User.username == bindparam("username"), User.active)
    .options(undefer(User.ssh_keys))
)


@dataclass(frozen=True)
class KeyHolder:
    """A visitor who has signed in to the jump host with the key that has this fingerprint."""

    username: str
    fingerprint: str

    def user(self) -> User | None:
        user = _admitted_user(self.username)
        return user if self.fingerprint in _fingerprints(user) else None


def fingerprints_of(username: str) -> frozenset[str]:
    """An account that is unknown or kept out has none, so a client cannot tell it from others."""
    return _fingerprints(_admitted_user(username))


def _admitted_user(username: str) -> User | None:
    user = fetch_one(_ACTIVE, username=username) if is_plain(username) else None
    return None if user is None or campus_accounts.is_outsider(user) else user


def _fingerprints(user: User | None) -> frozenset[str]:
    return frozenset(map(fingerprint, user.ssh_keys or ())) if user else frozenset()
