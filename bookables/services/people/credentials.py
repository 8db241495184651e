"""Passwords, browser sessions and API tokens. Only hashes are stored."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import timedelta
from functools import cache

from sqlalchemy import Select, bindparam, delete, select
from werkzeug.security import check_password_hash, generate_password_hash

from bookables import clock
from bookables.core.text import is_plain, text_problem
from bookables.db import db, fetch_one, stop_reading, writing
from bookables.errors import Conflict, Invalid, NotFound, TooManyAttempts, Unreachable, reject
from bookables.models.people import ApiToken, SignIn, SignInAttempt, User
from bookables.services.base import events, permissions
from bookables.services.people import campus_accounts, campus_servers, users

SIGN_IN_LIFE = timedelta(days=14)
ATTEMPT_WINDOW = timedelta(minutes=15)
# The tight limit is per address, so that a stranger cannot easily lock someone out.
ATTEMPTS_PER_NAME_AND_ADDRESS = 5
ATTEMPTS_PER_NAME = 50
ATTEMPTS_PER_ADDRESS = 200
PASSWORD_LENGTHS = range(10, 257)
_BY_SESSION = (
    select(User)
    .join(SignIn)
    .where(SignIn.digest == bindparam("digest"), SignIn.expires_at > bindparam("now"), User.active)
)
_BY_TOKEN = select(User).join(ApiToken).where(ApiToken.digest == bindparam("digest"), User.active)


def new_password() -> str:
    letters = "abcdefghjkmnpqrstuvwxyz23456789"
    return "-".join("".join(secrets.choice(letters) for _ in range(4)) for _ in range(4))


def hash_password(password: str) -> str:
    """Slow on purpose, so call it outside the write lock."""
    if len(password) not in PASSWORD_LENGTHS or not is_plain(password):
        least, most = PASSWORD_LENGTHS[0], PASSWORD_LENGTHS[-1]
        raise Invalid({"password": f"Use {least} to {most} characters, on one line."})
    return generate_password_hash(password)


def set_password(actor: User | None, user: User, password_hash: str) -> None:
    """Also signs the person out everywhere."""
    with writing():
        if user.identity:
            # It would outlast their leaving the campus.
            raise Conflict(
                f"{user.username} signs in through the campus, and has no password here."
            )
        user.password_hash = password_hash
        db.session.execute(delete(SignIn).filter_by(user_id=user.id))
        db.session.execute(delete(SignInAttempt).filter_by(username=user.username))
        events.log(actor, f"Set the password of {user.username}", about=user)


def change_password(user: User, current: str, new: str, address: str) -> None:
    """A wrong current password counts as a failed sign-in."""
    password_hash = hash_password(new)
    if sign_in(user.username, current, address, local_only=True) is None:
        raise Invalid({"current": "That is not your current password."})
    set_password(user, user, password_hash)


def reset_password(actor: User, user: User) -> str:
    """A manager can give only a first password: with another's, they could open their console."""
    password = new_password()
    password_hash = hash_password(password)
    with writing():
        users.require_managing(actor, user)
        if user.password_hash or user.awaits_identity:
            permissions.require_admin(actor)
        set_password(actor, user, password_hash)
    return password


def sign_in(username: str, password: str, address: str, *, local_only: bool = False) -> str | None:
    """The secret of a new browser session, or None if the name or the password is wrong.

    A local password is tried first, so it works whatever the directory does.
    """
    username = users.normal_username(username)[:80] if is_plain(username) else ""
    password, address = password if is_plain(password) else "", address[:64]
    _count_attempt(username, address)
    user, ldap_settings = users.find_user(username), campus_servers.load(campus_servers.Ldap)
    stored = user.password_hash if user and user.active else None
    stop_reading()
    # An unknown name costs the same time as a wrong password.
    if not (check_password_hash(stored or _decoy_hash(), password) and stored):
        user = None
    if user is None and ldap_settings.enabled and not local_only:
        from bookables.services.people import ldap

        try:
            vouched = ldap.authenticate(ldap_settings, username, password)
        except Unreachable:
            if not stored:
                # No password was tried, and an outage should not end in a lock-out.
                _uncount_attempt(username, address)
            raise
        user = campus_accounts.admit(vouched) if vouched else None
        if user and stored:
            # A namesake in the directory must not wipe the count of guesses at a local password.
            _uncount_attempt(username, address)
            return open_session(user)
    if user is None:
        return None
    with writing():
        db.session.execute(delete(SignInAttempt).filter_by(username=username, address=address))
        return open_session(user)


def open_session(user: User) -> str:
    secret, now = secrets.token_urlsafe(32), clock.real_now()
    with writing():
        db.session.execute(delete(SignIn).where(SignIn.expires_at <= now))
        db.session.add(SignIn(user=user, digest=digest(secret), expires_at=now + SIGN_IN_LIFE))
    return secret


def sign_out(secret: str) -> None:
    with writing():
        db.session.execute(delete(SignIn).filter_by(digest=digest(secret)))


def user_of_session(secret: str) -> User | None:
    return fetch_one(_BY_SESSION, digest=digest(secret), now=clock.real_now())


def create_tokens(actor: User | None, usernames: Sequence[str], label: str = "") -> list[str]:
    """One token for each name, or none at all."""
    reject({"label": text_problem(label, 80, required=False)})
    tokens = [f"bk_{secrets.token_urlsafe(32)}" for _ in usernames]
    with writing():
        for username, token in zip(usernames, tokens, strict=True):
            user = users.get_user(username)
            db.session.add(
                ApiToken(user=user, label=label, digest=digest(token), created_at=clock.now())
            )
            events.log(actor, f"Created an API token for {user.username}", about=user)
    return tokens


def tokens_of(user: User) -> Select[ApiToken]:
    return select(ApiToken).filter_by(user_id=user.id)


def revoke_token(user: User, token_id: int) -> None:
    with writing():
        token = db.session.scalar(tokens_of(user).filter_by(id=token_id))
        if token is None:
            raise NotFound("There is no such token.")
        db.session.delete(token)
        events.log(user, f"Revoked an API token of {user.username}", about=user)


def user_of_token(token: str) -> User | None:
    return fetch_one(_BY_TOKEN, digest=digest(token))


def _count_attempt(username: str, address: str) -> None:
    """Counted before the password is checked, so that parallel guesses gain nothing."""
    now = clock.real_now()
    with writing():
        db.session.execute(delete(SignInAttempt).where(SignInAttempt.at <= now - ATTEMPT_WINDOW))
        related = (SignInAttempt.username == username) | (SignInAttempt.address == address)
        recent = db.session.scalars(select(SignInAttempt).where(related)).all()
        by_name = [attempt for attempt in recent if attempt.username == username]
        if (
            sum(attempt.address == address for attempt in by_name) >= ATTEMPTS_PER_NAME_AND_ADDRESS
            or len(by_name) >= ATTEMPTS_PER_NAME
            or sum(attempt.address == address for attempt in recent) >= ATTEMPTS_PER_ADDRESS
        ):
            minutes = ATTEMPT_WINDOW // timedelta(minutes=1)
            raise TooManyAttempts(f"Too many failed sign-ins. Try again in {minutes} minutes.")
        db.session.add(SignInAttempt(username=username, address=address, at=now))


def _uncount_attempt(username: str, address: str) -> None:
    with writing():
        query = select(SignInAttempt).filter_by(username=username, address=address)
        if latest := db.session.scalar(query.order_by(SignInAttempt.id.desc()).limit(1)):
            db.session.delete(latest)


def digest(secret: str) -> str:
    """The secrets are long and random, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


@cache
def _decoy_hash() -> str:
    return generate_password_hash(new_password())
