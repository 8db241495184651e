"""Takes requests for a new password, and later mails a link to those that name an account.

The page only stores what was typed, and a sender looks it up. So neither the page's answer nor the
time that it takes can depend on whether there is such an account.
"""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete, exists, func, select, update

from bookables import clock
from bookables.core import max_lengths
from bookables.core.messages import Message
from bookables.core.text import text_problem
from bookables.db import db, fetch_all, fetch_rows, writing
from bookables.errors import raise_if_invalid
from bookables.models.password_links import LinkKind, PasswordLink, PasswordRequest
from bookables.models.people import User
from bookables.services.base import events, outbox
from bookables.services.people import password_links

WINDOW = timedelta(hours=1)
MAILS_PER_ACCOUNT = 3
# A whole campus may share one IP address.
REQUESTS_PER_ADDRESS = 100
# Several accounts can have the same e-mail address.
_ACCOUNTS_PER_REQUEST = 5
_WAITING = (
    select(PasswordRequest.id, PasswordRequest.typed)
    .where(PasswordRequest.typed.is_not(None))
    .order_by(PasswordRequest.id)
    .limit(50)
)
_WAS_INVITED = exists().where(
    PasswordLink.user_id == User.id,
    PasswordLink.kind == LinkKind.INVITATION,
    PasswordLink.email == User.email,
)


def ask(typed: str, address: str) -> None:
    """Stores a request for the account with this username or e-mail address.

    A request over the limit is dropped without a word.
    """
    raise_if_invalid({"account": text_problem(typed, max_lengths.EMAIL)})
    address = address[:64]
    # The limit is checked without the write lock first, so that a flood delays nobody.
    if outbox.mail_is_on() and _is_within_limit(address):
        with writing():
            if _is_within_limit(address):
                db.session.add(PasswordRequest(typed=typed, address=address, at=clock.now()))


def answer_requests() -> None:
    """Queues a mail for each account that a waiting request names."""
    for request_id, typed in fetch_rows(_WAITING):
        user_ids = _accounts_named(typed or "")
        with writing():
            waiting = update(PasswordRequest).where(PasswordRequest.typed.is_not(None))
            taken = waiting.filter_by(id=request_id).values(typed=None)
            # Another sender may have taken the request meanwhile.
            if db.session.scalar(taken.returning(PasswordRequest.id)):
                for user_id in user_ids:
                    _send_link(db.session.get_one(User, user_id))


def delete_old() -> None:
    """Deletes the requests and links that no longer count towards a limit."""
    with writing():
        now = clock.now()
        db.session.execute(delete(PasswordRequest).where(PasswordRequest.at < now - WINDOW))
        resets = delete(PasswordLink).filter_by(kind=LinkKind.PASSWORD_RESET)
        db.session.execute(resets.where(PasswordLink.expires_at < now - WINDOW))


def _is_within_limit(address: str) -> bool:
    now = clock.now()
    recent = select(func.count()).where(
        PasswordRequest.address == address, PasswordRequest.at.between(now - WINDOW, now)
    )
    return fetch_all(recent)[0] < REQUESTS_PER_ADDRESS


def _accounts_named(typed: str) -> Sequence[int]:
    """Leaves out an account that nobody has let in yet, by a password or an invitation."""
    text = typed.strip().lower()
    query = select(User.id).where(
        (User.username == text) | (func.lower(User.email) == text),
        User.email != "",
        password_links.LOCAL,
        User.password_hash.is_not(None) | _WAS_INVITED,
    )
    return fetch_all(query.order_by(User.id).limit(_ACCOUNTS_PER_REQUEST))


def _send_link(user: User) -> None:
    """Earlier links go on working, so that a stranger's request cannot spoil them."""
    now = clock.now()
    recent = select(func.count()).where(
        PasswordLink.user_id == user.id,
        PasswordLink.kind == LinkKind.PASSWORD_RESET,
        PasswordLink.created_at.between(now - WINDOW, now),
    )
    if fetch_all(recent)[0] < MAILS_PER_ACCOUNT:
        password_links.add(user, LinkKind.PASSWORD_RESET, by_mail=True)
        event = Message("people_event.password_link_asked", username=user.username)
        events.log(None, event, about=user)
