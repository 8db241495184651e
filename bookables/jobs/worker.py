"""The RQ workers, and the parent process that starts and replaces them.

By default RQ forks for each job, and SQLAlchemy would compile every query again each time. So here
one child process runs job after job, each on a thread (`job_threads`). It is replaced when a job
leaves a call hanging, since only the end of a process can stop a thread.
"""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing import Pipe, active_children
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from types import FrameType
from typing import Any

from redis import RedisError
from rq import Queue, SimpleWorker
from rq.exceptions import StopRequested
from rq.job import Job
from rq.worker import WorkerStatus
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import configure_mappers

from bookables.db import close_connections, db
from bookables.jobs import job_threads
from bookables.jobs.forks import fork
from bookables.jobs.scheduler import job_queue
from bookables.jobs.sender import run_sender
from bookables.jobs.stopping import stop_on
from bookables.memory import MemoryTrimmer
from bookables.models.tasks import Part
from bookables.services.base.server_clocks import ClockReporter
from bookables.services.base.site import get_site
from bookables.services.monitoring import site_health
from bookables.services.storage import host_specs

log = logging.getLogger(__name__)

RETRY_SECONDS = 2.0
# An idle RQ worker renews its registration in Redis after waiting 15 seconds less than this.
WORKER_TTL_SECONDS = 45
POLL_SECONDS = 1.0
# On a stop, running jobs get this long to finish. The tasks of a job that is killed are claimed
# again.
STOP_SECONDS = 10


class _Replacement:
    """A child's request that the parent start another child in its place.

    The child goes on taking jobs until the new one has started, so that no job has to wait.
    """

    def __init__(self, parent: Connection) -> None:
        self._parent, self.is_requested = parent, False

    def request(self) -> None:
        if not self.is_requested:
            self.is_requested = True
            self._parent.send_bytes(b"replace")

    def has_started(self) -> bool:
        return self.is_requested and self._parent.poll()


class _JobProcess:
    """The parent's handle on a child that runs jobs."""

    def __init__(self, name: str, queue: Queue) -> None:
        self._pipe, childs_end = Pipe()
        self.process = _fork(name, partial(_run_jobs, queue, _Replacement(childs_end)))
        childs_end.close()

    def needs_replacing(self) -> bool:
        return self._pipe.poll() or not self.process.is_alive()

    def retire(self) -> None:
        """Tells the child that its replacement has started. It exits once its jobs have ended."""
        with suppress(ConnectionError):
            self._pipe.send_bytes(b"replaced")


class SiteWorker(SimpleWorker):
    """An RQ worker that runs jobs in its own process, and can be stopped while Redis is down."""

    max_connection_wait_time = RETRY_SECONDS
    asked_to_stop = False

    def __init__(self, queue: Queue, replacement: _Replacement) -> None:
        super().__init__(
            [queue],
            connection=queue.connection,
            job_class=job_threads.ThreadedJob,
            serializer="json",
            worker_ttl=WORKER_TTL_SECONDS,
        )
        self._replacement, self._hangs = replacement, job_threads.HangDetector()
        self._memory = MemoryTrimmer()

    def request_stop(self, signum: int, frame: FrameType | None) -> None:
        """Handles SIGTERM and SIGINT. RQ raises from here if the worker is idle."""
        self.asked_to_stop = True
        super().request_stop(signum, frame)  # type: ignore[no-untyped-call]

    def subscribe(self) -> None:
        """Does not listen for RQ's commands to workers.

        Bookables sends none, and the listening thread would stay behind after Redis is lost.
        """

    def heartbeat(self, *args: Any, **kwargs: Any) -> None:
        # RQ loses a request to stop that comes while it cannot reach Redis, so it is raised again
        # here.
        if self.asked_to_stop and self.get_state() != WorkerStatus.BUSY:
            raise StopRequested
        super().heartbeat(*args, **kwargs)
        self._memory.trim_if_due()

    def dequeue_job_and_maintain_ttl(
        self, timeout: int | None, max_idle_time: int | None = None
    ) -> tuple[Job, Queue] | None:
        """Waits for the next job. Returns None, which ends the worker, once it has been replaced.

        While other threads are running, this checks every second whether any of them hangs.
        """
        while not self._replacement.has_started():
            # A call that hangs could take effect long after its task was given to another job.
            if not self._replacement.is_requested and self._hangs.has_hung_thread():
                log.warning("Starting afresh, to be rid of a call that hangs")
                self._replacement.request()
            if threading.active_count() == 1 and not self._replacement.is_requested:
                return super().dequeue_job_and_maintain_ttl(timeout, max_idle_time)
            if dequeued := super().dequeue_job_and_maintain_ttl(timeout=1, max_idle_time=1):
                return dequeued
        return None


def run_worker(processes: int) -> None:
    """Keeps `processes` RQ workers and one sender running, until SIGTERM or SIGINT."""
    host_specs.load_drivers()
    configure_mappers()
    queue = job_queue(get_site().key, timeout=None)
    stopping = stop_on(signal.SIGTERM, signal.SIGINT)
    pulse, own_clock = site_health.HeartbeatWriter(), ClockReporter(get_site().key)
    try:
        sender = _fork("sender", run_sender)
        workers = [_JobProcess(f"jobs {n + 1}", queue) for n in range(processes)]
        while not stopping.is_set():
            if sender not in active_children():
                sender = _fork("sender", run_sender)
            for index, worker in enumerate(workers):
                if worker.needs_replacing():
                    workers[index] = _JobProcess(worker.process.name, queue)
                    worker.retire()
            try:
                pulse.renew_if_due(Part.WORKERS)
            except SQLAlchemyError as error:
                log.warning("Cannot reach the database: %s", error)
                db.session.remove()
            own_clock.report_if_due()
            stopping.wait(POLL_SECONDS)
    finally:
        for child in active_children():
            child.terminate()
        deadline = time.monotonic() + STOP_SECONDS
        for child in active_children():
            child.join(max(0, deadline - time.monotonic()))
            child.kill()


def _fork(name: str, work: Callable[[], object]) -> BaseProcess:
    close_connections()
    return fork(name, work, on_parent_death=signal.SIGKILL)


def _run_jobs(queue: Queue, replacement: _Replacement) -> None:
    """Runs an RQ worker until it is stopped or replaced, and starts a new one whenever it quits."""
    while True:
        worker = SiteWorker(queue, replacement)
        try:
            worker.work(logging_level="WARNING")
        except RedisError as error:
            log.warning("Waiting for Redis: %s", error)
        # The worker that quit has left its signal handlers behind.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        if worker.asked_to_stop or replacement.has_started():
            break
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        time.sleep(RETRY_SECONDS)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    replacement.request()
    job_threads.finish_jobs()
    # An ordinary exit would wait for the threads that hang.
    os._exit(0)
