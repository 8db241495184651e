"""An RQ worker. It forks for each job, so a stuck libvirt call dies with its job."""

import logging
import time
from typing import Any

from rq import Worker
from rq.exceptions import StopRequested
from rq.worker import WorkerStatus
from sqlalchemy.exc import SQLAlchemyError

from bookables import broker
from bookables.db import close_connections
from bookables.jobs.scheduler import job_queue
from bookables.services import health, hosts
from bookables.services.site import get_site

log = logging.getLogger(__name__)

# RQ waits for a job 15 s less than this, and beats in between.
WORKER_TTL_SECONDS = 15 + health.BEAT_SECONDS


class SiteWorker(Worker):
    last_beat: float | None = None
    max_connection_wait_time = 2.0

    def heartbeat(self, *args: Any, **kwargs: Any) -> None:
        # RQ forgets a request to stop that comes while it cannot reach Redis.
        if self._shutdown_requested_date and self.get_state() != WorkerStatus.BUSY:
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


def run_worker() -> None:
    hosts.load_drivers()
    queue = job_queue(get_site().key, timeout=None)
    close_connections()
    if not broker.answers():
        log.warning("Waiting for Redis")
        while not broker.answers():
            time.sleep(1)
    worker = SiteWorker(
        [queue],
        connection=queue.connection,
        serializer="json",
        worker_ttl=WORKER_TTL_SECONDS,
        job_monitoring_interval=health.BEAT_SECONDS,
    )
    worker.work(logging_level="WARNING")
