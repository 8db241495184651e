"""Turns due rows into jobs. Any number of schedulers may run."""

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
from bookables.jobs.fleets import Surveyor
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
WAITING_SECONDS = 15
TRIM_SECONDS = 300


def job_queue(site_key: str, timeout: float | None) -> Queue:
    return Queue(broker.queue_name(site_key), broker.connect(timeout), serializer="json")


def run_scheduler() -> None:
    stopping = stop_on(signal.SIGTERM, signal.SIGINT)
    site_key = get_site().key
    queue = job_queue(site_key, timeout=5)
    # On its own thread, so that a solve never delays a start.
    for loop in (_attend_the_waiting, _keep_trimming):
        arguments = current_app.app_context(), stopping
        threading.Thread(target=loop, args=arguments, daemon=True).start()
    pulse = site_health.Pulse(site_health.Part.SCHEDULER)
    trouble, surveyor = "", Surveyor(queue)
    while not stopping.is_set():
        try:
            if pulse.keep_up():
                readiness.run_due_checks()
                check_ins.release_no_shows()
                surveyor.poll_fleets_and_count_cards()
            dispatch.mark_missed()
            _hand_out(queue)
            _sleep(site_key, stopping)
            trouble = ""
        except (RedisError, SQLAlchemyError) as error:
            if str(error) != trouble:
                log.warning("Cannot schedule just now: %s", trouble := str(error))
            db.session.remove()
            stopping.wait(POLL_SECONDS)


def _attend_the_waiting(context: AppContext, stopping: threading.Event) -> None:
    """Looks again after each logged change, and now and then for those that are not logged."""
    seen, looked_at = None, time.monotonic()
    with context:
        while not stopping.wait(POLL_SECONDS):
            try:
                latest = waiting_list.latest_change()
                if latest != seen or time.monotonic() - looked_at >= WAITING_SECONDS:
                    seen, looked_at = latest, time.monotonic()
                    waiting_list.serve_waiting_list()
                stop_reading()
            except Exception as error:
                if isinstance(error, SQLAlchemyError):
                    # The main loop reports that.
                    seen = None
                else:
                    log.exception("Cannot serve the waiting list")
                db.session.remove()


def _keep_trimming(context: AppContext, stopping: threading.Event) -> None:
    with context:
        while not stopping.wait(TRIM_SECONDS):
            # The main loop reports a database that is down.
            with suppress(SQLAlchemyError), closing(db.session):
                retention.trim()


def _hand_out(queue: Queue) -> None:
    # Claiming while Redis is down would only delay the tasks by a lease.
    if not (dispatch.has_work() and queue.connection.ping()):
        return
    for claim in dispatch.claim_due():
        queue.enqueue(
            run_claim,
            claim,
            # The job keeps its own time, since an alarm could strike in mid-transaction.
            job_timeout=-1,
            ttl=int(dispatch.LEASE.total_seconds()),
            result_ttl=0,
            failure_ttl=3600,
        )


def _sleep(site_key: str, stopping: threading.Event) -> None:
    due = dispatch.next_due()
    stop_reading()
    seconds = POLL_SECONDS if due is None else (due - clock.now()).total_seconds()
    if seconds < REDIS_TICK_SECONDS + 0.05:
        # Redis ends a wait only on its own tick.
        stopping.wait(seconds)
    else:
        broker.wait_for_wake(site_key, min(POLL_SECONDS, seconds - REDIS_TICK_SECONDS))
