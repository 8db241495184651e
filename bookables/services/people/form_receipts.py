"""Records which forms have taken effect, and what the site answered to each."""

from datetime import timedelta

from sqlalchemy import Row, bindparam, delete, insert, select, update

from bookables import clock
from bookables.core.i18n import _
from bookables.db import db, fetch_rows, writing
from bookables.errors import Conflict
from bookables.models.form_receipts import FormReceipt
from bookables.services.people.credentials import SIGN_IN_LIFETIME

# A form that is sent again within this time gets its first answer again. That covers a double
# click, whose first answer the browser never shows.
REPEAT_ANSWER_FOR = timedelta(minutes=1)
_BY_KEY = select(FormReceipt.sent_at, FormReceipt.answer).filter_by(key=bindparam("key"))


class AlreadySent(Conflict):
    """Another request has taken effect with the same form."""


def find(key: str) -> Row | None:  # type: ignore[type-arg]
    """Returns the receipt's `sent_at` and `answer`, or None if the form has had no effect."""
    return next(iter(fetch_rows(_BY_KEY, key=key)), None)


def add(key: str) -> None:
    """Adds a receipt to the transaction that is about to commit, or raises `AlreadySent`."""
    if find(key):
        raise AlreadySent(_("This form has already been sent."))
    db.session.execute(insert(FormReceipt).values(key=key, sent_at=clock.now()))


def store_answer(key: str, sealed_answer: str) -> None:
    """Completes a receipt, and deletes those that are older than any sign-in."""
    now = clock.now()
    with writing():
        db.session.execute(delete(FormReceipt).where(FormReceipt.sent_at < now - SIGN_IN_LIFETIME))
        db.session.execute(
            update(FormReceipt).filter_by(key=key).values(answer=sealed_answer, sent_at=now)
        )


def discard(key: str) -> None:
    """Deletes the receipt of a form that was refused, so that it can be tried again."""
    with writing():
        db.session.execute(delete(FormReceipt).filter_by(key=key))
