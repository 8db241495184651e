"""The scheduler loop, which turns due tasks into RQ jobs. Any number of schedulers may run."""

import logging
import signal
import threading
import time
from contextlib import closing, suppress

from flask import current_app
from flask.ctx import AppContext
from redis import RedisError
from rq import Queue
from sqlalchemy.exc import SQLAlchemyError

from bookables import broker, clock
from bookables.db import db, stop_reading
from bookables.jobs.fleets import FleetPoller
from bookables.jobs.job import run_claim
from bookables.jobs.stopping import stop_on
from bookables.services.base.site import get_site
from bookables.services.bookings import check_ins, waiting_list
from bookables.services.classes import readiness
from bookables.services.monitoring import site_health
from bookables.services.scheduler import dispatch, retention

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
REDIS_TICK_SECONDS = 0.3
WAITING_LIST_SECONDS = 15
RETENTION_SECONDS = 300


def job_queue(site_key: str, timeout: float | None) -> Queue:
    """The site's RQ queue. `timeout` is the longest wait for an answer from Redis, in seconds."""
    return Queue(broker.queue_name(site_key), broker.connect(timeout), serializer="json")


def run_scheduler() -> None:
    """Runs until SIGTERM or SIGINT, and keeps trying while Redis or the database is down."""
    stopping = stop_on(signal.SIGTERM, signal.SIGINT)
    site_key = get_site().key
    queue = job_queue(site_key, timeout=5)
    # These have their own threads, so that a long run of the planner never delays a start.
    for loop in (_keep_serving_waiting_list, _keep_deleting_old_rows):
        arguments = current_app.app_context(), stopping
        threading.Thread(target=loop, args=arguments, daemon=True).start()
    pulse = site_health.HeartbeatWriter(site_health.Part.SCHEDULER)
    last_error, poller = "", FleetPoller(queue)
    while not stopping.is_set():
        try:
            if pulse.renew_if_due():
                readiness.run_due_checks()
                check_ins.release_no_shows()
                poller.poll_fleets_and_count_cards()
            dispatch.mark_missed()
            _enqueue_due_tasks(queue)
            _sleep(site_key, stopping)
            last_error = ""
        except (RedisError, SQLAlchemyError) as error:
            if str(error) != last_error:
                log.warning("Cannot schedule just now: %s", last_error := str(error))
            db.session.remove()
            stopping.wait(POLL_SECONDS)


def _keep_serving_waiting_list(context: AppContext, stopping: threading.Event) -> None:
    """Serves the waiting list after each logged event, and regularly for changes that log none."""
    seen, served_at = None, time.monotonic()
    with context:
        while not stopping.wait(POLL_SECONDS):
            try:
                latest = waiting_list.latest_event_id()
                if latest != seen or time.monotonic() - served_at >= WAITING_LIST_SECONDS:
                    seen, served_at = latest, time.monotonic()
                    waiting_list.serve_waiting_list()
                stop_reading()
            except Exception as error:
                if isinstance(error, SQLAlchemyError):
                    # The main loop reports a database that is down. This loop only tries again.
                    seen = None
                else:
                    log.exception("Cannot serve the waiting list")
                db.session.remove()


def _keep_deleting_old_rows(context: AppContext, stopping: threading.Event) -> None:
    with context:
        while not stopping.wait(RETENTION_SECONDS):
            # The main loop reports a database that is down.
            with suppress(SQLAlchemyError), closing(db.session):
                retention.delete_old_rows()


def _enqueue_due_tasks(queue: Queue) -> None:
    # Nothing is claimed while Redis is down, since the tasks would then have to wait for their
    # claims to lapse.
    if not (dispatch.has_work() and queue.connection.ping()):
        return
    for claim in dispatch.claim_due():
        queue.enqueue(
            run_claim,
            claim,
            # RQ's timeout is off, because its signal could interrupt a transaction. The job limits
            # its own calls.
            job_timeout=-1,
            ttl=int(dispatch.LEASE.total_seconds()),
            result_ttl=0,
            failure_ttl=3600,
        )


def _sleep(site_key: str, stopping: threading.Event) -> None:
    """Sleeps until the next task is due or the scheduler is woken, for a second at most."""
    due = dispatch.next_due()
    stop_reading()
    seconds = POLL_SECONDS if due is None else (due - clock.now()).total_seconds()
    if seconds < REDIS_TICK_SECONDS + 0.05:
        # Redis times a wait out only on its own clock tick, which is too coarse for a short wait.
        stopping.wait(seconds)
    else:
        broker.wait_for_wake(site_key, min(POLL_SECONDS, seconds - REDIS_TICK_SECONDS))
