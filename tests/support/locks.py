"""Counts a site's queries and its uses of the write lock, and holds that lock for a test."""

import threading
from contextlib import contextmanager
from types import SimpleNamespace

from sqlalchemy import event

from bookables.db import SQLITE_BEGIN_WRITING, db, writing


@contextmanager
def counting(site):
    """Yields an object whose `queries` and `locks` count what the site does during the block."""
    counts = SimpleNamespace(queries=0, locks=0)

    def count(_connection, _cursor, statement, *_):
        counts.queries += 1
        counts.locks += statement == SQLITE_BEGIN_WRITING or "pg_advisory_xact_lock" in statement

    with site.app.app_context():
        engine = db.engine
    event.listen(engine, "before_cursor_execute", count)
    try:
        yield counts
    finally:
        event.remove(engine, "before_cursor_execute", count)


@contextmanager
def paused_in(site, block):
    """Enters the context manager `block()` on another thread, and stays in it during the block."""
    entered, finished = threading.Event(), threading.Event()

    def run():
        with site.app.app_context(), block():
            entered.set()
            finished.wait()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        assert entered.wait(60)
        yield
    finally:
        finished.set()
        thread.join()


def write_lock_held(site):
    return paused_in(site, writing)
