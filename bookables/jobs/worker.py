"""The RQ workers, and the parent process that starts and replaces them.

By default RQ forks for each job, and SQLAlchemy would compile every query again each time. So here
one child process runs job after job. It is replaced when a job leaves a call hanging, since only
the end of a process can stop a thread.
"""

import logging
import os
import signal
import threading
import time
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
from bookables.jobs.forks import fork
from bookables.jobs.scheduler import job_queue
from bookables.jobs.sender import run_sender
from bookables.jobs.stopping import stop_on
from bookables.services.base.site import get_site
from bookables.services.monitoring import site_health
from bookables.services.storage import host_specs

log = logging.getLogger(__name__)

RETRY_SECONDS = 2.0
# An idle RQ worker renews its registration in Redis after waiting 15 seconds less than this.
WORKER_TTL_SECONDS = 45
# A thread that is still alive this long after its job is taken to hang.
THREAD_EXIT_SECONDS = 1.0
POLL_SECONDS = 1.0
# On a stop, running jobs get this long to finish. The tasks of a job that is killed are claimed
# again.
STOP_SECONDS = 10


class SiteWorker(SimpleWorker):
    """An RQ worker that runs jobs in its own process, and can be stopped while Redis is down."""

    max_connection_wait_time = RETRY_SECONDS
    asked_to_stop = False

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

    def execute_job(self, job: Job, queue: Queue) -> None:
        try:
            super().execute_job(job, queue)
        finally:
            db.session.remove()
            _exit_if_a_call_hangs()


def run_worker(processes: int) -> None:
    """Keeps `processes` RQ workers and one sender running, until SIGTERM or SIGINT."""
    host_specs.load_drivers()
    configure_mappers()
    queue = job_queue(get_site().key, timeout=None)
    stopping = stop_on(signal.SIGTERM, signal.SIGINT)
    wanted = {"sender": run_sender} | {
        f"jobs {n + 1}": lambda: _run_jobs(queue) for n in range(processes)
    }
    children: dict[str, BaseProcess] = {}
    pulse = site_health.HeartbeatWriter(site_health.Part.WORKERS)
    try:
        while not stopping.is_set():
            for name, work in wanted.items():
                if name not in children or not children[name].is_alive():
                    close_connections()
                    children[name] = fork(name, work, on_parent_death=signal.SIGKILL)
            try:
                pulse.renew_if_due()
            except SQLAlchemyError as error:
                log.warning("Cannot reach the database: %s", error)
                db.session.remove()
            stopping.wait(POLL_SECONDS)
    finally:
        for child in children.values():
            child.terminate()
        deadline = time.monotonic() + STOP_SECONDS
        for child in children.values():
            child.join(max(0, deadline - time.monotonic()))
            child.kill()


def _run_jobs(queue: Queue) -> None:
    """Runs an RQ worker until it is asked to stop, and starts a new one whenever it quits."""
    while True:
        worker = SiteWorker(
            [queue], connection=queue.connection, serializer="json", worker_ttl=WORKER_TTL_SECONDS
        )
        try:
            worker.work(logging_level="WARNING")
        except RedisError as error:
            log.warning("Waiting for Redis: %s", error)
        if worker.asked_to_stop:
            return
        # The worker that quit has left its signal handlers behind.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        time.sleep(RETRY_SECONDS)


def _exit_if_a_call_hangs() -> None:
    """Ends this process if the job left a thread running. The parent then starts another.

    Otherwise the thread's call could take effect long after its task was given to another job.
    """
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join(THREAD_EXIT_SECONDS)
            if thread.is_alive():
                log.warning("Starting afresh, to be rid of a call that hangs")
                os._exit(1)
