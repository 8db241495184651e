"""An RQ worker. It forks for each job, so a stuck libvirt call dies with its job."""

import gc
import logging
import signal
import time
from contextlib import closing
from typing import Any

from redis import RedisError
from rq import Queue, Worker
from rq.exceptions import StopRequested
from rq.worker import WorkerStatus
from sqlalchemy.exc import SQLAlchemyError

from bookables.db import close_connections
from bookables.jobs.courier import Courier
from bookables.jobs.scheduler import job_queue
from bookables.services import health, hosts
from bookables.services.site import get_site

log = logging.getLogger(__name__)

RETRY_SECONDS = 2.0
# RQ waits for a job 15 s less than this, and beats in between.
WORKER_TTL_SECONDS = 15 + health.BEAT_SECONDS


class SiteWorker(Worker):
    courier: Courier
    last_beat: float | None = None
    max_connection_wait_time = RETRY_SECONDS

    @property
    def asked_to_stop(self) -> bool:
        return self._shutdown_requested_date is not None

    def subscribe(self) -> None:
        """We send workers no commands, and RQ's listening thread would outlive a lost Redis."""

    def heartbeat(self, *args: Any, **kwargs: Any) -> None:
        # RQ forgets a request to stop that comes while it cannot reach Redis.
        if self.asked_to_stop and self.get_state() != WorkerStatus.BUSY:
            raise StopRequested
        super().heartbeat(*args, **kwargs)
        due = self.last_beat is None or time.monotonic() - self.last_beat >= health.BEAT_SECONDS - 1
        if due and not self.is_horse:
            try:
                health.beat(health.Part.WORKERS, first=self.last_beat is None)
            except SQLAlchemyError as error:
                log.warning("Cannot reach the database: %s", error)
            self.last_beat = time.monotonic()
            close_connections()
            self.courier.keep_running()


def run_worker() -> None:
    hosts.load_drivers()
    queue = job_queue(get_site().key, timeout=None)
    close_connections()
    # Or each job would copy the whole heap, as the collector walks it.
    gc.freeze()
    with closing(Courier()) as courier:
        courier.keep_running()
        _work(queue, courier)


def _work(queue: Queue, courier: Courier) -> None:
    while True:
        worker = SiteWorker(
            [queue],
            connection=queue.connection,
            serializer="json",
            worker_ttl=WORKER_TTL_SECONDS,
            job_monitoring_interval=health.BEAT_SECONDS,
        )
        worker.courier = courier
        try:
            worker.work(logging_level="WARNING")
        except RedisError as error:
            log.warning("Waiting for Redis: %s", error)
        if worker.asked_to_stop:
            return
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        time.sleep(RETRY_SECONDS)
