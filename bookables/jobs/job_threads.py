"""Runs each RQ job on a thread, so that a job which waits for its node does not hold up a worker.

The worker waits for a job only while the job is making progress. It then takes the next job, and
the first goes on beside it. RQ takes a job to be finished at that point, which does no harm: it is
the job's claim in the database that tells whether its tasks are still being run.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from flask import current_app
from rq.job import Job

log = logging.getLogger(__name__)

# A worker takes another job after this long, even if its present job is still busy.
LONGEST_HOLD_SECONDS = 1.0
# A thread that is still alive this long after its job has ended is taken to hang.
THREAD_EXIT_SECONDS = 1.0
_exiting = threading.Event()


class ThreadedJob(Job):
    """An RQ job that runs on a thread of its own."""

    def perform(self) -> Any:
        seconds = self.timeout if self.timeout and self.timeout > 0 else math.inf
        thread = _JobThread(super().perform, seconds)
        thread.start()
        thread.worker_is_free.wait(LONGEST_HOLD_SECONDS)
        if thread.outcome.done():
            thread.join()
            return thread.outcome.result()
        thread.outcome.add_done_callback(_log_failure)
        return None


def free_worker() -> None:
    """Lets the worker take another job. A job calls this when it has to wait for an answer."""
    if isinstance(thread := threading.current_thread(), _JobThread):
        thread.worker_is_free.set()


def is_exiting() -> bool:
    """Whether this process is waiting for its jobs to end, so that they must take on no more."""
    return _exiting.is_set()


def finish_jobs() -> None:
    """Waits until each running job has ended or has overrun its timeout."""
    _exiting.set()
    for thread in threading.enumerate():
        if isinstance(thread, _JobThread):
            thread.join(min(thread.deadline - time.monotonic(), threading.TIMEOUT_MAX))


class HangDetector:
    """Finds threads that hang. Only the end of their process can stop them."""

    def __init__(self) -> None:
        self._orphaned_at: dict[threading.Thread, float] = {}

    def has_hung_thread(self) -> bool:
        """Whether a job has overrun its timeout, or has ended and left a thread running."""
        now, threads = time.monotonic(), set(threading.enumerate()) - {threading.main_thread()}
        jobs = {thread for thread in threads if isinstance(thread, _JobThread)}
        # A thread that is older than every running job belongs to none of them.
        orphans = (threads - jobs).intersection(*(job.older_threads for job in jobs))
        self._orphaned_at = {thread: self._orphaned_at.get(thread, now) for thread in orphans}
        deadlines = [job.deadline for job in jobs]
        deadlines += (since + THREAD_EXIT_SECONDS for since in self._orphaned_at.values())
        return any(now >= deadline for deadline in deadlines)


class _JobThread(threading.Thread):
    def __init__(self, work: Callable[[], object], seconds: float) -> None:
        super().__init__(name="job", daemon=True)
        self.worker_is_free = threading.Event()
        self.outcome: Future[object] = Future()
        self.deadline = time.monotonic() + seconds
        self.older_threads = {t for t in threading.enumerate() if not isinstance(t, _JobThread)}
        self._work, self._app_context = work, current_app.app_context()

    def run(self) -> None:
        try:
            with self._app_context:
                result = self._work()
            self.outcome.set_result(result)
        except Exception as error:
            self.outcome.set_exception(error)
        self.worker_is_free.set()


def _log_failure(outcome: Future[object]) -> None:
    if error := outcome.exception():
        log.error("A job failed", exc_info=error)
