"""The scheduler's work for the capacity page: polling clusters and counting cards."""

from rq import Queue

from bookables import clock
from bookables.jobs import job_threads
from bookables.services.monitoring import utilization
from bookables.services.resources import clusters


def poll_cluster(fleet_id: int) -> None:
    """The job that reads a cluster. It mostly waits, so it leaves its worker free for others."""
    job_threads.free_worker()
    clusters.poll(fleet_id)


class FleetPoller:
    """Keeps the figures of the capacity page up to date."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._counted_minute: int | None = None

    def count_cards_if_due(self) -> None:
        """Counts the cards once a minute."""
        if (minute := int(clock.now().timestamp()) // 60) != self._counted_minute:
            self._counted_minute = minute
            utilization.count_cards()

    def queue_due_poll(self) -> None:
        """Queues a job for a cluster whose poll is due, if there is one."""
        if (fleet_id := clusters.claim_due()) is not None:
            seconds = int(clusters.LEASE.total_seconds())
            self._queue.enqueue(
                poll_cluster,
                fleet_id,
                job_timeout=seconds,
                ttl=seconds // 2,
                result_ttl=0,
                failure_ttl=3600,
            )
