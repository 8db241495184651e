"""Manages passwords, browser sign-ins and API tokens. Only their hashes are stored."""

import hashlib
import secrets
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import cache

from sqlalchemy import Select, bindparam, delete, select
from sqlalchemy.orm import joinedload
from werkzeug.security import check_password_hash, generate_password_hash

from bookables import clock
from bookables.core import max_lengths
from bookables.core.i18n import _, current_language
from bookables.core.messages import Message
from bookables.core.text import is_plain, text_problem
from bookables.db import db, fetch_one, fetch_rows, let_others_write, stop_reading, writing
from bookables.errors import (
    Conflict,
    Invalid,
    NotFound,
    TooManyAttempts,
    Unreachable,
    raise_if_invalid,
)
from bookables.models.password_links import PasswordLink
from bookables.models.people import ApiToken, SignIn, SignInAttempt, User
from bookables.services.base import events, permissions
from bookables.services.people import campus_accounts, campus_servers, users
from bookables.services.people.campus_accounts import CampusPerson

SIGN_IN_LIFETIME = timedelta(days=14)
ATTEMPT_WINDOW = timedelta(minutes=15)
# The lowest limit counts each IP address apart, so a stranger cannot easily lock someone out.
ATTEMPTS_PER_NAME_AND_ADDRESS = 5
ATTEMPTS_PER_NAME = 50
ATTEMPTS_PER_ADDRESS = 200
PASSWORD_LENGTHS = range(10, max_lengths.PASSWORD + 1)
_BY_SESSION = (
    select(User)
    .join(SignIn)
    .where(SignIn.digest == bindparam("digest"), SignIn.expires_at > bindparam("now"), User.active)
)
_BY_TOKEN = (
    select(User)
    .join(ApiToken)
    .where(ApiToken.digest == bindparam("digest"), User.active)
    .options(joinedload(User.identity))
)
_ATTEMPTS = select(SignInAttempt.username, SignInAttempt.address).where(
    (SignInAttempt.username == bindparam("username"))
    | (SignInAttempt.address == bindparam("address")),
    SignInAttempt.at > bindparam("since"),
)


def new_password() -> str:
    letters = "abcdefghjkmnpqrstuvwxyz23456789"
    return "-".join("".join(secrets.choice(letters) for _n in range(4)) for _m in range(4))


def hash_password(password: str) -> str:
    """Checks and hashes a new password. Hashing is slow, so do it before taking the write lock."""
    if len(password) not in PASSWORD_LENGTHS or not is_plain(password):
        least, most = PASSWORD_LENGTHS[0], PASSWORD_LENGTHS[-1]
        problem = _("Use %(least)s to %(most)s characters, on one line.", least=least, most=most)
        raise Invalid({"password": problem})
    return generate_password_hash(password)


def set_password(actor: User | None, user: User, password_hash: str) -> None:
    """Stores the password's hash, signs the user out of every browser, and ends their links."""
    with writing():
        if user.identity:
            # A local password would still work after the person has left the campus.
            raise Conflict(
                _(
                    "%(username)s signs in through the campus, and has no password here.",
                    username=user.username,
                )
            )
        user.password_hash = password_hash
        for table in (SignIn, PasswordLink):
            db.session.execute(delete(table).filter_by(user_id=user.id))
        db.session.execute(delete(SignInAttempt).filter_by(username=user.username))
        events.log(actor, Message("people_event.password_set", username=user.username), about=user)


def change_password(user: User, current: str, new: str, address: str) -> None:
    """Changes the user's own password. A wrong current password counts as a failed sign-in."""
    password_hash = hash_password(new)
    if _authenticate(user.username, current, address, None) is None:
        raise Invalid({"current": _("That is not your current password.")})
    set_password(user, user, password_hash)


def may_set_password(actor: User, user: User) -> bool:
    """A manager may set only a first password.

    Otherwise they could take over an account that is in use, and open its consoles.
    """
    is_unused = not (user.password_hash or user.awaits_identity)
    return actor.is_admin or (is_unused and users.may_manage(actor, user))


def reset_password(actor: User, user: User) -> str:
    """Gives the user a new random password, and returns it."""
    password = new_password()
    password_hash = hash_password(password)
    with writing():
        users.require_managing(actor, user)
        if not may_set_password(actor, user):
            permissions.require_admin(actor)
        set_password(actor, user, password_hash)
    return password


def sign_in(
    username: str,
    password: str,
    address: str,
    sync_account: Callable[[CampusPerson], User] | None = None,
) -> str | None:
    """Returns the secret of a new browser sign-in, or None if the name or password is wrong.

    The local password is tried before LDAP, so it works even when the directory is down. LDAP
    is tried only if `sync_account` is given, to find the account of a person whom it accepts.
    """
    user = _authenticate(username, password, address, sync_account)
    return open_session(user) if user else None


def _authenticate(
    username: str, password: str, address: str, sync_account: Callable[[CampusPerson], User] | None
) -> User | None:
    username = users.normalize_username(username)[:80] if is_plain(username) else ""
    password, address = password if is_plain(password) else "", address[:64]
    _count_attempt(username, address)
    user, ldap_settings = users.find_user(username), campus_servers.load(campus_servers.Ldap)
    stored = user.password_hash if user and user.active else None
    stop_reading()
    # The decoy makes an unknown name take as long to refuse as a wrong password.
    if not (check_password_hash(stored or _decoy_hash(), password) and stored):
        user = None
    if user is None and ldap_settings.enabled and sync_account:
        from bookables.services.people import ldap

        try:
            person = ldap.authenticate(ldap_settings, username, password)
        except Unreachable:
            if not stored:
                # No password was checked, so an outage of the directory must not lock anyone out.
                _uncount_attempt(username, address)
            raise
        user = sync_account(person) if person else None
        if user and stored:
            # A local account has the same name. Only this attempt is taken back, so that someone
            # in the directory cannot reset the count of guesses at the local password.
            _uncount_attempt(username, address)
            return user
    if user is None:
        return None
    with writing():
        db.session.execute(delete(SignInAttempt).filter_by(username=username, address=address))
    return user


def open_session(user: User) -> str:
    """Signs the user in without checking anything, and returns the secret for their cookie."""
    secret, now = secrets.token_urlsafe(32), clock.real_now()
    with writing():
        db.session.execute(delete(SignIn).where(SignIn.expires_at <= now))
        db.session.add(SignIn(user=user, digest=digest(secret), expires_at=now + SIGN_IN_LIFETIME))
        user.last_language = current_language.get()
    return secret


def sign_out(secret: str) -> None:
    with writing():
        db.session.execute(delete(SignIn).filter_by(digest=digest(secret)))


def user_of_session(secret: str) -> User | None:
    return fetch_one(_BY_SESSION, digest=digest(secret), now=clock.real_now())


def create_tokens(actor: User | None, usernames: Sequence[str], label: str = "") -> list[str]:
    """Returns a new API token for each username. If a name is unknown, none is created."""
    raise_if_invalid({"label": text_problem(label, max_lengths.NAME, required=False)})
    tokens = [f"bk_{secrets.token_urlsafe(32)}" for _name in usernames]
    owner_ids = [users.get_user(username).id for username in usernames]
    with writing(in_parts=True):
        for owner_id, token in zip(owner_ids, tokens, strict=True):
            let_others_write()
            user = db.session.get_one(User, owner_id)
            db.session.add(
                ApiToken(user=user, label=label, digest=digest(token), created_at=clock.now())
            )
            events.log(
                actor, Message("people_event.token_created", username=user.username), about=user
            )
    return tokens


def tokens_of(user: User) -> Select[ApiToken]:
    return select(ApiToken).filter_by(user_id=user.id)


def revoke_token(user: User, token_id: int) -> None:
    with writing():
        token = db.session.scalar(tokens_of(user).filter_by(id=token_id))
        if token is None:
            raise NotFound(_("There is no such token."))
        db.session.delete(token)
        events.log(user, Message("people_event.token_revoked", username=user.username), about=user)


def user_of_token(token: str) -> User | None:
    user = fetch_one(_BY_TOKEN, digest=digest(token))
    return None if user is None or campus_accounts.is_outsider(user) else user


def _count_attempt(username: str, address: str) -> None:
    """Records a sign-in attempt, or raises `TooManyAttempts` if a limit has been reached.

    This happens before the password is checked, so parallel guesses cannot exceed the limits. They
    are checked without the write lock first, so that a flood of refused attempts delays nobody.
    """
    now = clock.real_now()
    _require_attempts_left(username, address, now)
    with writing():
        _require_attempts_left(username, address, now)
        db.session.execute(delete(SignInAttempt).where(SignInAttempt.at <= now - ATTEMPT_WINDOW))
        db.session.add(SignInAttempt(username=username, address=address, at=now))


def _require_attempts_left(username: str, address: str, now: datetime) -> None:
    recent = fetch_rows(_ATTEMPTS, username=username, address=address, since=now - ATTEMPT_WINDOW)
    by_name = [attempt for attempt in recent if attempt.username == username]
    if (
        sum(attempt.address == address for attempt in by_name) >= ATTEMPTS_PER_NAME_AND_ADDRESS
        or len(by_name) >= ATTEMPTS_PER_NAME
        or sum(attempt.address == address for attempt in recent) >= ATTEMPTS_PER_ADDRESS
    ):
        minutes = ATTEMPT_WINDOW // timedelta(minutes=1)
        raise TooManyAttempts(
            _("Too many failed sign-ins. Try again in %(minutes)s minutes.", minutes=minutes)
        )


def _uncount_attempt(username: str, address: str) -> None:
    with writing():
        query = select(SignInAttempt).filter_by(username=username, address=address)
        if latest := db.session.scalar(query.order_by(SignInAttempt.id.desc()).limit(1)):
            db.session.delete(latest)


def digest(secret: str) -> str:
    """Hashes a token or a sign-in's secret. These are long and random, so SHA-256 is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


@cache
def _decoy_hash() -> str:
    return generate_password_hash(new_password())
