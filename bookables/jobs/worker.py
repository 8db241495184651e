"""RQ workers, and the process that looks after them.

RQ's own way, a fork for each job, would compile every query again in each. So a child runs job
after job, and is replaced when a call is left hanging, which only the end of its process can stop.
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
from bookables.jobs.courier import run_courier
from bookables.jobs.forks import fork
from bookables.jobs.scheduler import job_queue
from bookables.jobs.stopping import stop_on
from bookables.services.base.site import get_site
from bookables.services.monitoring import site_health
from bookables.services.storage import host_specs

log = logging.getLogger(__name__)

RETRY_SECONDS = 2.0
# RQ waits for a job 15 s less than this.
WORKER_TTL_SECONDS = 45
# How long a job's threads get to end after it.
THREAD_SECONDS = 1.0
LOOK_SECONDS = 1.0
# A job that is cut short is taken up by another.
STOP_SECONDS = 10


class SiteWorker(SimpleWorker):
    max_connection_wait_time = RETRY_SECONDS
    asked_to_stop = False

    def request_stop(self, signum: int, frame: FrameType | None) -> None:
        """Handles SIGTERM and SIGINT. RQ raises from here if the worker is idle."""
        self.asked_to_stop = True
        super().request_stop(signum, frame)  # type: ignore[no-untyped-call]

    def subscribe(self) -> None:
        """We send workers no commands, and RQ's listening thread would outlive a lost Redis."""

    def heartbeat(self, *args: Any, **kwargs: Any) -> None:
        # RQ forgets a request to stop that comes while it cannot reach Redis.
        if self.asked_to_stop and self.get_state() != WorkerStatus.BUSY:
            raise StopRequested
        super().heartbeat(*args, **kwargs)

    def execute_job(self, job: Job, queue: Queue) -> None:
        try:
            super().execute_job(job, queue)
        finally:
            db.session.remove()
            _end_if_a_call_hangs()


def run_worker(processes: int) -> None:
    host_specs.load_drivers()
    configure_mappers()
    queue = job_queue(get_site().key, timeout=None)
    stopping = stop_on(signal.SIGTERM, signal.SIGINT)
    wanted = {"courier": run_courier} | {
        f"jobs {n + 1}": lambda: _work(queue) for n in range(processes)
    }
    children: dict[str, BaseProcess] = {}
    pulse = site_health.Pulse(site_health.Part.WORKERS)
    try:
        while not stopping.is_set():
            for name, work in wanted.items():
                if name not in children or not children[name].is_alive():
                    close_connections()
                    children[name] = fork(name, work, orphaned=signal.SIGKILL)
            try:
                pulse.keep_up()
            except SQLAlchemyError as error:
                log.warning("Cannot reach the database: %s", error)
                db.session.remove()
            stopping.wait(LOOK_SECONDS)
    finally:
        for child in children.values():
            child.terminate()
        deadline = time.monotonic() + STOP_SECONDS
        for child in children.values():
            child.join(max(0, deadline - time.monotonic()))
            child.kill()


def _work(queue: Queue) -> None:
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
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        time.sleep(RETRY_SECONDS)


def _end_if_a_call_hangs() -> None:
    """Or it could go on long after its task was given to another job."""
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join(THREAD_SECONDS)
            if thread.is_alive():
                log.warning("Starting afresh, to be rid of a call that hangs")
                os._exit(1)
