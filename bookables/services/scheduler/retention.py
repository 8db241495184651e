"""Deletes what is only of use for a while. Bookings, sessions and events are kept for good."""

from datetime import timedelta

from sqlalchemy import delete, select

from bookables import clock
from bookables.db import db, fetch_all, stop_reading, writing
from bookables.models.records import Notice
from bookables.models.tasks import Task, TaskState

TASKS = timedelta(days=90)
NOTICES = timedelta(days=180)
# Small, so that bookings never wait long for the lock.
ROWS_AT_ONCE = 1000


def trim() -> None:
    now = clock.now()
    old_tasks = (Task.due_at < now - TASKS) & (Task.state != TaskState.PENDING)
    for table, old in ((Task, old_tasks), (Notice, Notice.created_at < now - NOTICES)):
        if ids := fetch_all(select(table.id).where(old).limit(ROWS_AT_ONCE)):
            with writing():
                db.session.execute(delete(table).where(table.id.in_(ids), old))
    stop_reading()
