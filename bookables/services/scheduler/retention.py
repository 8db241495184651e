"""Deletes old tasks, notices and abandoned uploads. Bookings, sessions and events are kept."""

from datetime import timedelta

from sqlalchemy import delete, select

from bookables import clock
from bookables.db import db, fetch_all, stop_reading, writing
from bookables.models.notices_and_events import Notice
from bookables.models.tasks import Task, TaskState
from bookables.services.storage import stalled_uploads

KEEP_TASKS_FOR = timedelta(days=90)
KEEP_NOTICES_FOR = timedelta(days=180)
# Rows are deleted in small batches, so that a booking never waits long for the write lock.
ROWS_AT_ONCE = 1000


def delete_old_rows() -> None:
    """Deletes one batch of each kind. The scheduler calls this every few minutes."""
    now = clock.now()
    old_tasks = (Task.due_at < now - KEEP_TASKS_FOR) & (Task.state != TaskState.PENDING)
    for table, old in ((Task, old_tasks), (Notice, Notice.created_at < now - KEEP_NOTICES_FOR)):
        if ids := fetch_all(select(table.id).where(old).limit(ROWS_AT_ONCE)):
            with writing():
                db.session.execute(delete(table).where(table.id.in_(ids), old))
    stalled_uploads.delete_abandoned()
    stop_reading()
