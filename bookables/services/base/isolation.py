"""Keeps an error in one row, or in one duty, from stopping the rest of the site's background work.

Every loop that works through rows by itself does so with `for_each`. A row that raises is rolled
back, set aside and reported, and the loop goes on to the next. The row is tried again every minute.
"""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from typing import TypeVar

from redis import RedisError
from sqlalchemy import bindparam, delete, exc, select

from bookables import clock
from bookables.core.messages import Message
from bookables.db import db, fetch_all, fetch_rows, is_writing, writing
from bookables.errors import TooManyCostlyRequests, Unreachable
from bookables.models.people import User
from bookables.models.set_aside import Duty, SetAsideRow
from bookables.services.base import events, permissions

log = logging.getLogger(__name__)

Result = TypeVar("Result")

WHOLE_DUTY = 0
RETRY_AFTER = timedelta(minutes=1)
# An entry is forgotten if its row has not failed again for this long, as when someone cancelled it.
FORGET_AFTER = timedelta(minutes=10)
MAX_ERROR_LENGTH = 300
# These errors say nothing about the row that was in hand, so they are passed on to the caller.
OUTAGES = (
    *(exc.OperationalError, exc.InterfaceError, exc.TimeoutError),
    *(RedisError, Unreachable, TooManyCostlyRequests),
)
# Loading a row raises these if a column holds a value that its type does not have.
UNREADABLE = (LookupError, ValueError)
# The rows of any other duty are bookings.
_ROW_KINDS = {
    Duty.CHECK_CLASSES: "meeting",
    Duty.SEND_DELIVERIES: "delivery",
    Duty.RUN_TASKS: "node",
    Duty.WATCH_CPU_SESSIONS: "node",
    Duty.ERASE_DELETED: "desktop",
}
_LAST_FAILURES = select(SetAsideRow.row_id, SetAsideRow.last_failed_at).where(
    SetAsideRow.duty == bindparam("duty")
)


def for_each(duty: Duty, row_ids: Collection[int], work: Callable[[int], object]) -> set[int]:
    """Calls `work` with each id, and returns the ids that failed or are still set aside.

    `work` loads its own row, so that one which cannot even be read is set aside too. Outside a
    `writing` block it opens its own. Inside one, each call runs in a savepoint.
    """
    if not row_ids:
        return set()
    may_try, left_out = _may_try(duty), set()
    for row_id in row_ids:
        if not (may_try.get(row_id, True) and _succeeds(duty, row_id, work)):
            left_out.add(row_id)
        elif row_id in may_try:
            with writing():
                db.session.execute(delete(SetAsideRow).filter_by(duty=duty, row_id=row_id))
    return left_out


def read_together(
    duty: Duty, row_ids: Sequence[int], read: Callable[[Sequence[int]], list[Result]]
) -> list[Result]:
    """Returns what `read` gives for all the rows that are not set aside. It must change nothing.

    This is for work that is much cheaper in bulk. If it raises, the rows are read one by one.
    """
    may_try = _may_try(duty)
    try:
        return read([row_id for row_id in row_ids if may_try.get(row_id, True)])
    except OUTAGES:
        raise
    except Exception:
        results: list[Result] = []
        for_each(duty, row_ids, lambda row_id: results.extend(read([row_id])))
        return results


def run_duty(duty: Duty, work: Callable[[], object]) -> bool:
    """Runs a whole duty, and says whether it succeeded. Only one of the `OUTAGES` is raised."""
    return _succeeds(duty, WHOLE_DUTY, lambda _: work())


def report(duty: Duty, row_id: int, error: Exception) -> None:
    """Records a failure. The admins are told of it, unless they know that this duty is failing."""
    try:
        with writing(), _undone_on_error():
            _record(duty, row_id, error)
    except OUTAGES:
        raise
    except Exception:
        log.exception("Cannot record that %s failed on row %s", duty, row_id)


def visible_rows(actor: User) -> Sequence[SetAsideRow]:
    """Returns what is set aside now. Managers see none of it, since an error can quote any data."""
    permissions.require_staff(actor)
    return current_rows() if actor.is_admin else []


def current_rows() -> Sequence[SetAsideRow]:
    """Returns what is set aside now, the oldest first."""
    recent = SetAsideRow.last_failed_at > clock.now() - FORGET_AFTER
    return fetch_all(select(SetAsideRow).where(recent).order_by(SetAsideRow.first_failed_at))


def row_kind(entry: SetAsideRow) -> str | None:
    """Returns what kind of row the entry names, or None if its duty failed as a whole."""
    return None if entry.row_id == WHOLE_DUTY else _ROW_KINDS.get(entry.duty, "booking")


def duty_name(entry: SetAsideRow) -> Message:
    return Message(f"duty.{entry.duty}")


def row_name(entry: SetAsideRow) -> Message:
    """Names the row by its id alone, because reading anything else of it might fail again."""
    return Message(f"duty_row.{row_kind(entry) or 'all'}", id=entry.row_id)


def _may_try(duty: Duty) -> dict[int, bool]:
    """Returns, for each of the duty's rows that has failed, whether its next try is due."""
    now, rows = clock.now(), fetch_rows(_LAST_FAILURES, duty=duty)
    return {row.row_id: abs(now - row.last_failed_at) >= RETRY_AFTER for row in rows}


def _succeeds(duty: Duty, row_id: int, work: Callable[[int], object]) -> bool:
    if is_writing():
        # The caller's own changes are written first, so that the row is not blamed for them.
        db.session.flush()
    try:
        with _undone_on_error():
            work(row_id)
    except OUTAGES:
        raise
    except Exception as error:
        report(duty, row_id, error)
        return False
    return True


@contextmanager
def _undone_on_error() -> Iterator[None]:
    """Rolls back what the block has changed if it raises, and nothing that came before it."""
    with db.session.begin_nested() if is_writing() else nullcontext():
        yield


def _record(duty: Duty, row_id: int, error: Exception) -> None:
    now = clock.now()
    db.session.execute(delete(SetAsideRow).where(SetAsideRow.last_failed_at <= now - FORGET_AFTER))
    text = "".join(filter(str.isprintable, f"{type(error).__name__}: {error}"))[:MAX_ERROR_LENGTH]
    entry = db.session.get(SetAsideRow, (duty, row_id))
    if entry is None or entry.error != text:
        log.error("The duty %s failed on row %s", duty, row_id, exc_info=error)
    if entry:
        entry.error, entry.last_failed_at = text, now
        return
    # One cause can break hundreds of rows, and the mail about a broken mail could fail in its turn.
    is_first = not fetch_rows(_LAST_FAILURES.limit(1), duty=duty)
    times = {"first_failed_at": now, "last_failed_at": now}
    db.session.add(entry := SetAsideRow(duty=duty, row_id=row_id, error=text, **times))
    message = Message("site.set_aside", duty=duty_name(entry), row=row_name(entry))
    if is_first:
        events.notify_admins("failure", message)
    else:
        events.log(None, message)
